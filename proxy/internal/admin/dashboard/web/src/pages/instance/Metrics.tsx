import { useState } from "preact/hooks";
import { Picker } from "../../components/List";
import { Card, PollResult, StatList } from "../../components/layout";
import { path, usePoll } from "../../lib/api";
import { formatNumber } from "../../lib/format";
import { MemoryCard } from "./Details";
import type { TabProps } from "./Instance";

interface Metric {
  description?: string;
  unit?: string;
  measurements: { statistic: string; value: number | null }[];
  tags: { tag: string; values: string[] }[];
}

export function MetricsTab({ apiPath }: TabProps) {
  const [selected, setSelected] = useState("");
  return (
    <>
      <MemoryCard apiPath={apiPath} />
      {selected && <MetricCard key={selected} apiPath={apiPath} name={selected} />}
      <Card title="Metrics">
        <PollResult from={usePoll<string[]>(`${apiPath}/metrics`, 0)}>
          {(names) => <Picker of="metrics" names={names} selected={selected} onSelect={setSelected} />}
        </PollResult>
      </Card>
    </>
  );
}

function MetricCard({ apiPath, name }: TabProps & { name: string }) {
  const [tags, setTags] = useState<string[]>([]);
  const query = new URLSearchParams(tags.map((tag) => ["tag", tag]));
  const polled = usePoll<Metric>(`${apiPath}${path`/metrics/${name}`}?${query}`, 5000);
  const available = polled.data?.tags.flatMap(({ tag, values }) => values.map((value) => `${tag}:${value}`)) ?? [];
  const toggle = (tag: string) => setTags(tags.includes(tag) ? tags.filter((t) => t !== tag) : [...tags, tag]);
  return (
    <Card title={name} selected>
      <PollResult from={polled}>
        {({ description, unit, measurements }) => (
          <>
            <p class="muted">{[description, unit && `In ${unit}.`].filter(Boolean).join(". ")}</p>
            <StatList
              of={Object.fromEntries(measurements.map((m) => [m.statistic.toLowerCase(), formatNumber(m.value)]))}
            />
          </>
        )}
      </PollResult>
      <div class="row">
        {[...new Set([...tags, ...available])].map((tag) => (
          <button key={tag} type="button" class="option" aria-pressed={tags.includes(tag)} onClick={() => toggle(tag)}>
            {tag}
          </button>
        ))}
      </div>
    </Card>
  );
}
