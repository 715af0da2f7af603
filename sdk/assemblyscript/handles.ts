import { encodeText } from "./convert";
import { frame, locateEntry } from "./frame";
import * as host from "./tidegate";

/** One of the gate's gauges. */
export class Gauge {
  constructor(readonly index: i32) {}

  /** The value in this callback. It is NaN while the gauge is stale, so that comparisons are false. */
  get value(): f64 {
    return load<f64>(assert(locateEntry(frame.gaugeTable, this.index), "Gauge.value is not available during configuration"));
  }

  get isStale(): bool {
    return isNaN(this.value);
  }
}

/** A number that the host stores for the gate, and preserves by name across reloads and versions. */
export class Cell {
  constructor(readonly index: i32) {}

  /** The value, which starts at zero. Change.setCell sets it. */
  get value(): f64 {
    return load<f64>(assert(locateEntry(frame.cellTable, this.index), "Cell.value is not available during configuration"));
  }
}

/** A gauge that the plugin sets with Change.publish. */
export class Output {
  constructor(readonly index: i32) {}
}

/** A plugin-defined metric that the node exports to Prometheus. */
export class Metric {
  constructor(private readonly id: i32) {}

  /** Sets a level to `value`, or adds `value` to a counter or a summary. */
  record(value: f64): void {
    host.record(this.id, value);
  }
}

export enum Level {
  Debug,
  Info,
  Warn,
  Error,
}

/** Writes to the node's log, which is limited to ten lines per second per plugin. Use it instead of console.log. */
export function log(level: Level, message: string): void {
  const bytes = encodeText(message);
  host.log(level, bytes, bytes.byteLength);
}

/** Returns the milliseconds since the Unix epoch, which test cases control. Use it instead of Date.now. */
export function getWallTimeMs(): i64 {
  return host.get_wall_time() / 1_000_000;
}
