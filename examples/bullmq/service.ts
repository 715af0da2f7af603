// A service that enqueues mail faster than it sends it. It has no dependency on Tidegate.
import { createServer } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { Queue, Worker } from "bullmq";
import { Redis } from "ioredis";

const connection = new Redis(process.env.REDIS_URL ?? "redis://127.0.0.1:6379", { maxRetriesPerRequest: null });
const address = new URL(process.env.SERVICE_URL ?? "http://127.0.0.1:3000");

const queue = new Queue("mail", { connection, defaultJobOptions: { removeOnComplete: true } });
new Worker("mail", () => sleep(100), { connection });

const actions: Record<string, () => Promise<unknown>> = {
  "/mail": () => queue.add("mail", {}),
  "/mail/urgent": () => queue.add("mail", {}, { priority: 1 }),
  "/pause": () => queue.pause(),
  "/resume": () => queue.resume(),
};

createServer((request, response) => {
  const action = request.method === "POST" ? actions[request.url ?? ""] : undefined;
  if (!action) {
    response.writeHead(404).end();
    return;
  }
  action().then(
    () => response.writeHead(202).end(),
    () => response.writeHead(500).end(),
  );
}).listen(Number(address.port), address.hostname);
