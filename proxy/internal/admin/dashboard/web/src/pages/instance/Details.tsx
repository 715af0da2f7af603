import { Badge, Card, PollResult, StatList } from "../../components/layout";
import { StatusBadge } from "../../components/StatusBadge";
import { usePoll } from "../../lib/api";
import { formatBytes, formatNumber, formatValue } from "../../lib/format";
import type { TabProps } from "./Instance";

interface Health {
  status: string;
  details?: Record<string, unknown>;
  components?: Record<string, Health>;
}

interface Memory {
  heap_used?: number;
  heap_committed?: number;
  heap_max?: number;
  nonheap_used?: number;
  threads?: number;
}

export function HealthTab({ apiPath }: TabProps) {
  return (
    <Card title="Health">
      <PollResult from={usePoll<Health>(`${apiPath}/health`, 5000)}>
        {(health) => <HealthComponent name="Overall" health={health} />}
      </PollResult>
    </Card>
  );
}

function HealthComponent({ name, health }: { name: string; health: Health }) {
  return (
    <div>
      <p>
        <strong>{name}</strong> <StatusBadge status={health.status} />
      </p>
      {health.details && <Tree value={health.details} />}
      <div class="tree">
        {Object.entries(health.components ?? {}).map(([componentName, component]) => (
          <HealthComponent key={componentName} name={componentName} health={component} />
        ))}
      </div>
    </div>
  );
}

/** Free-form JSON as nested lists. */
function Tree({ value }: { value: object }) {
  return (
    <ul class="tree">
      {Object.entries(value).map(([key, member]: [string, unknown]) => (
        <li key={key}>
          <span class="muted">{key}</span>{" "}
          {member && typeof member === "object" ? <Tree value={member} /> : formatValue(member)}
        </li>
      ))}
    </ul>
  );
}

export function InfoTab({ apiPath }: TabProps) {
  const polled = usePoll<{ version?: string; info: object }>(`${apiPath}/info`, 0);
  return (
    <Card title="Info" badges={polled.data?.version && <Badge>{polled.data.version}</Badge>}>
      <PollResult from={polled}>{({ info }) => <Tree value={info} />}</PollResult>
    </Card>
  );
}

export function MemoryCard({ apiPath }: TabProps) {
  return (
    <Card title="Memory">
      <PollResult from={usePoll<Memory>(`${apiPath}/memory`, 5000)}>
        {(memory) => (
          <StatList
            of={{
              "Heap used": formatBytes(memory.heap_used),
              "Heap committed": formatBytes(memory.heap_committed),
              "Heap limit": formatBytes(memory.heap_max),
              "Non-heap used": formatBytes(memory.nonheap_used),
              Threads: formatNumber(memory.threads),
            }}
          />
        )}
      </PollResult>
    </Card>
  );
}

export function SessionsTab({ apiPath }: TabProps) {
  return (
    <Card title="Sessions">
      <PollResult from={usePoll<{ figures: Record<string, number> }>(`${apiPath}/sessions`, 5000)}>
        {({ figures }) => <StatList of={figures} />}
      </PollResult>
    </Card>
  );
}
