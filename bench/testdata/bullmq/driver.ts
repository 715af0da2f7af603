// Keeps IN_FLIGHT BullMQ jobs in flight, and prints how many results came back.
// It submits in bulk, receives results on one event stream and runs the worker in a
// second process, so that BullMQ has every core.
//
//   node driver.ts ADDRESS IN_FLIGHT SECONDS PAYLOAD
import { fork } from "node:child_process";
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { Queue, QueueEvents, Worker } from "bullmq";

const [address, inFlight, seconds, payload] = process.argv.slice(2);
const [host, port] = address.split(":");
const connection = { host, port: Number(port) };
const warmUpMillis = 1000;

async function runWorker(): Promise<void> {
  const worker = new Worker<string, string>("q", async (job) => job.data, { connection, concurrency: Number(inFlight) });
  await worker.waitUntilReady();
  process.on("disconnect", () => process.exit(0));
  process.send?.("ready");
}

async function runProducer(): Promise<void> {
  await once(fork(process.argv[1], process.argv.slice(2)), "message");
  const queue = new Queue<string>("q", { connection, defaultJobOptions: { removeOnComplete: true } });
  const events = new QueueEvents("q", { connection, lastEventId: "0" });
  await events.waitUntilReady();

  let results = 0;
  let freeSlotCount = Number(inFlight);
  const refill = () => {
    void queue.addBulk(Array.from({ length: freeSlotCount }, () => ({ name: "echo", data: payload })));
    freeSlotCount = 0;
  };
  events.on("completed", ({ returnvalue }) => {
    if (returnvalue === payload) results++;
    if (freeSlotCount++ === 0) setImmediate(refill);
  });
  refill();
  await sleep(warmUpMillis);
  results = 0;
  await sleep(Number(seconds) * 1000);
  console.log(String(results));
  process.exit(0);
}

await (process.send ? runWorker() : runProducer());
