import { Badge, type Tone } from "./layout";

/** Returns the color for an instance status. Custom statuses are shown as warnings. */
export function getTone(status: string): Tone {
  if (status === "UP") return "good";
  if (status === "UNKNOWN") return "plain";
  return status === "DOWN" || status === "OFFLINE" ? "bad" : "warn";
}

export function StatusBadge({ status }: { status: string }) {
  return <Badge tone={getTone(status)}>{status}</Badge>;
}
