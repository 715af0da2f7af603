import { encodeText } from "./convert";
import { frame } from "./frame";
import { Gauge } from "./handles";

const enum Action {
  Admit,
  Shed,
  Defer,
}

const MAX_REASON_SIZE = 128; // In bytes.
const reasonBuffer = memory.data(MAX_REASON_SIZE); // The host reads it after the call has returned.

/** A policy's decision. The `with` methods and `because` modify the verdict and return it. */
export class Verdict {
  private status: u16 = 0;
  private cause: u16 = 0;
  private retryAfterMs: u32 = 0;
  private threshold: f64 = 0;

  private constructor(
    private readonly action: Action,
    private reason: string,
  ) {}

  /** Passes the request to the next gate or the upstream. */
  static admit(): Verdict {
    return new Verdict(Action.Admit, "");
  }

  /** Rejects the request. `reason` is for operators; clients never see it. */
  static shed(reason: string): Verdict {
    return new Verdict(Action.Shed, reason);
  }

  /** Stores the request as a job. The route must have a queue. */
  static defer(reason: string): Verdict {
    return new Verdict(Action.Defer, reason);
  }

  /** Sets a status from 400 to 599, instead of 503. */
  withStatus(status: i32): Verdict {
    this.status = <u16>min<u32>(status, u16.MAX_VALUE); // An invalid status must not wrap around to a valid one.
    return this;
  }

  /** Sets the minimum Retry-After delay. */
  withRetryAfterMs(delayMs: f64): Verdict {
    this.retryAfterMs = <u32>ceil(delayMs); // The cast saturates.
    return this;
  }

  /** Sets the reason, such as why the gate has opened. */
  withReason(reason: string): Verdict {
    this.reason = reason;
    return this;
  }

  /** Names the gauge and the threshold that caused the verdict. */
  because(gauge: Gauge, threshold: f64): Verdict {
    this.cause = <u16>(gauge.index + 1);
    this.threshold = threshold;
    return this;
  }

  /** Writes the verdict to the frame and returns its action. Only the SDK calls it. */
  writeToFrame(): i32 {
    frame.status = this.status;
    frame.cause = this.cause;
    frame.retryAfterMs = this.retryAfterMs;
    frame.threshold = this.threshold;
    if (this.reason.length > 0) {
      const bytes = encodeText(this.reason);
      frame.reasonAddress = reasonBuffer;
      frame.reasonSize = min(bytes.byteLength, MAX_REASON_SIZE);
      memory.copy(reasonBuffer, changetype<usize>(bytes), frame.reasonSize);
    }
    return this.action;
  }
}
