import { encodeText, readText, readTexts, toMilliseconds, toNanoseconds } from "./convert";
import { Cell, Gauge, Metric, Output } from "./handles";
import * as host from "./tidegate";

const enum MetricKind {
  Counter,
  Level,
  Summary,
}

const enum Subscription {
  Observe = 1,
  Finish = 2,
}

/**
 * Reads the gate's `config` table, and declares what the policy uses. The host reports a value of the wrong type,
 * and any key that the policy does not read. A nested value has a dotted key, such as `limits.free` or `paths.0`.
 */
export class Config {
  /** Makes the configuration fail to load if `key` is missing. */
  requireKey(key: string): void {
    const bytes = encodeText(key);
    host.config_require(bytes, bytes.byteLength);
  }

  /** Makes the configuration fail to load, with `message` reported at `key`. An empty key means the whole table. */
  rejectKey(key: string, message: string): void {
    const keyBytes = encodeText(key);
    const messageBytes = encodeText(message);
    host.config_reject(keyBytes, keyBytes.byteLength, messageBytes, messageBytes.byteLength);
  }

  getNumber(key: string, fallback: f64 = 0): f64 {
    const bytes = encodeText(key);
    return host.config_number(bytes, bytes.byteLength, fallback);
  }

  /** Returns the duration at `key`, which is written like "250ms" or "2h". */
  getDurationMs(key: string, fallbackMs: f64 = 0): f64 {
    const bytes = encodeText(key);
    return toMilliseconds(host.config_duration(bytes, bytes.byteLength, toNanoseconds(fallbackMs)));
  }

  getBool(key: string, fallback: bool = false): bool {
    const bytes = encodeText(key);
    return host.config_bool(bytes, bytes.byteLength, fallback);
  }

  getString(key: string, fallback: string = ""): string {
    const text = readText((name, size, _, buffer, capacity) => host.config_text(name, size, buffer, capacity), key);
    return text === null ? fallback : text;
  }

  /** Returns the list of strings at `key`. A single value is treated as a list of one. */
  getStrings(key: string): string[] {
    const strings = this.listKeys(key);
    for (let i = 0; i < strings.length; i++) strings[i] = this.getString(`${key}.${strings[i]}`);
    return strings;
  }

  /** Returns the element of `choices` that matches the value at `key`, or the first element if it is missing. */
  getChoice(key: string, choices: string[]): string {
    const keyBytes = encodeText(key);
    const words = encodeText(choices.join(","));
    return choices[host.config_choice(keyBytes, keyBytes.byteLength, words, words.byteLength)];
  }

  /** Returns the sorted keys of the table at `key`, or the indices of the list at `key`. */
  listKeys(key: string): string[] {
    return readTexts(host.config_child, key);
  }

  /** Returns the gauge `name`, which the gate must list under `gauges`. An empty name selects the only one. */
  useGauge(name: string = ""): Gauge {
    const bytes = encodeText(name);
    return new Gauge(host.use_gauge(bytes, bytes.byteLength));
  }

  /** Returns all of the gate's gauges, in the configured order. */
  listGauges(): Gauge[] {
    const gauges: Gauge[] = [];
    for (let i = 0, count = host.gauge_count(); i < count; i++) gauges.push(new Gauge(i));
    return gauges;
  }

  /** Returns the gauge `name`, which the gate must list under `publishes`. An empty name selects the only one. */
  useOutput(name: string = ""): Output {
    const bytes = encodeText(name);
    return new Output(host.use_output(bytes, bytes.byteLength));
  }

  /** Returns the cell called `name`. A policy can have at most 32 cells. */
  useCell(name: string): Cell {
    const bytes = encodeText(name);
    return new Cell(host.use_cell(bytes, bytes.byteLength));
  }

  /** Defines a metric to which Metric.record adds. */
  defineCounter(name: string): Metric {
    return defineMetric(MetricKind.Counter, name);
  }

  /** Defines a metric that Metric.record sets, exported as a Prometheus gauge. */
  defineLevel(name: string): Metric {
    return defineMetric(MetricKind.Level, name);
  }

  /** Defines a metric with the count and sum of the recorded values. */
  defineSummary(name: string): Metric {
    return defineMetric(MetricKind.Summary, name);
  }

  /** Makes the host call Policy.observe. */
  enableObserve(): void {
    host.subscribe(Subscription.Observe);
  }

  /** Makes the host call Policy.observe, including a tick every `periodMs`, which is at least 10. */
  enableTicks(periodMs: f64): void {
    host.tick_every(toNanoseconds(periodMs));
  }

  /** Makes the host call Policy.finish. */
  enableFinish(): void {
    host.subscribe(Subscription.Finish);
  }
}

function defineMetric(kind: MetricKind, name: string): Metric {
  const bytes = encodeText(name);
  return new Metric(host.define_metric(kind, bytes, bytes.byteLength));
}
