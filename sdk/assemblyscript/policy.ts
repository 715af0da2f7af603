import { Config } from "./config";
import { toMilliseconds } from "./convert";
import { Flag, FRAME_SIZE, frame, hasFlag, locateEntry } from "./frame";
import { Cell, Gauge, Output } from "./handles";
import { Request } from "./request";
import * as host from "./tidegate";
import { Verdict } from "./verdict";

/** The callbacks of a plugin. A thrown error fails the call, and the host replaces the instance. */
export abstract class Policy {
  abstract decide(request: Request): Verdict;

  /**
   * If Config.enableObserve or enableTicks was called, runs when the policy starts, when one of its gauges is sampled
   * or becomes stale, and on each tick. Only it can set cells. A shed or defer verdict marks the gate as closed.
   */
  observe(_change: Change): Verdict {
    return Verdict.admit();
  }

  /** If Config.enableFinish was called, receives the outcome of each admitted request. */
  finish(_request: Request, _outcome: Outcome): void {}
}

const TICK_EVENT = -2;

/** Describes why Policy.observe was called. */
export class Change {
  get isTick(): bool {
    return frame.event == TICK_EVENT;
  }

  /** The node's monotonic clock. Only differences between readings are meaningful. */
  get nowMs(): f64 {
    return toMilliseconds(frame.nowNs);
  }

  /** Reports whether this call is because `gauge` was sampled or became stale. */
  isCausedBy(gauge: Gauge): bool {
    return frame.event == gauge.index;
  }

  setCell(cell: Cell, value: f64): void {
    store<f64>(assert(locateEntry(frame.cellTable, cell.index), "the cell was not returned by Config.useCell"), value);
  }

  /** Sets the gauge `output` to `value`. It may be called only during a tick. */
  publish(output: Output, value: f64): void {
    host.publish(output.index, value);
  }
}

/** Describes how a request ended. It is valid only during Policy.finish. */
export class Outcome {
  /** The status sent to the client, or 0 if none was sent. */
  get status(): i32 {
    return frame.event;
  }

  /** The time from forwarding to the response header or the failure. */
  get latencyMs(): f64 {
    return toMilliseconds(frame.latencyNs);
  }

  /** False if a later gate or the limiter rejected the request, or the client disconnected first. */
  get hasReachedUpstream(): bool {
    return hasFlag(Flag.Reached);
  }

  /** Whether the upstream returned 5xx, timed out or was unreachable. */
  get hasFailed(): bool {
    return hasFlag(Flag.Failed);
  }

  /** The value passed to Request.setNote. */
  get note(): u64 {
    return frame.note;
  }
}

let createPolicy: ((config: Config) => Policy) | null = null;
let policy: Policy | null = null;

// These have no fields, so one object of each class serves every call.
const request = new Request();
const change = new Change();
const outcome = new Outcome();

/** Sets the function that creates the policy in each instance. Call it at the top level of the entry file. */
export function register(factory: (config: Config) => Policy): void {
  createPolicy = factory;
}

export function tidegate_abi_1(): void {}

export function tidegate_configure(): void {
  host.use_frame(changetype<usize>(frame), FRAME_SIZE);
  const factory = createPolicy;
  if (factory === null) throw new Error("the plugin did not call register at the top level of its entry file");
  policy = factory(new Config());
}

export function tidegate_decide(_frameAddress: usize): i32 {
  return policy!.decide(request).writeToFrame();
}

export function tidegate_observe(_frameAddress: usize): i32 {
  return policy!.observe(change).writeToFrame();
}

export function tidegate_finish(_frameAddress: usize): void {
  policy!.finish(request, outcome);
}
