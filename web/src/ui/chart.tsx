import { useEffect, useRef } from "preact/hooks";
import uPlot from "uplot";
import { useSnapshot } from "../api/monitor";
import { perSecond } from "../lib/format";
import { Card } from "./layout";

const HEIGHT = 180;
const SHORTEST_WINDOW_SECONDS = 60;
// A canvas cannot use CSS variables, so these suit both themes.
const COLOURS = { in: "#6d70f2", out: "#14a98d", lag: "#e08a1e" };
const AXIS = { stroke: "#828997", font: "11px Inter, system-ui, sans-serif", ticks: { show: false } };
const compact = new Intl.NumberFormat("en", { notation: "compact" });

export interface Series {
  label: string;
  colour: keyof typeof COLOURS;
  /** One for each reading of the snapshot's history. */
  values: (number | null)[];
}

const timeOfDay = (at: number) => new Date(at * 1000).toLocaleTimeString("en-GB");

function timeWindow({ data: [times] }: uPlot): [number, number] {
  const last = times?.[times.length - 1] ?? Date.now() / 1000;
  return [Math.min(times?.[0] ?? last, last - SHORTEST_WINDOW_SECONDS), last];
}

function options(series: Series[], legendAt: (legend: HTMLElement) => void): uPlot.Options {
  return {
    width: 0,
    height: HEIGHT,
    padding: [12, 24, 0, 0],
    cursor: { y: false, drag: { x: false } },
    legend: { mount: (_, legend) => legendAt(legend), markers: { width: 0, fill: (_, i) => colourOf(series[i - 1]) } },
    scales: {
      x: { range: timeWindow },
      y: { range: (_, __, max) => [0, Math.max(4, max * 1.15)] },
    },
    axes: [
      { ...AXIS, size: 28, space: 90, grid: { show: false }, values: (_, ticks) => ticks.map(timeOfDay) },
      { ...AXIS, size: 48, grid: { stroke: "#82899726", width: 1 }, values: (_, ticks) => ticks.map(compact.format) },
    ],
    series: [
      {},
      ...series.map(
        (one): uPlot.Series => ({
          label: one.label,
          stroke: colourOf(one),
          fill: `${colourOf(one)}1a`,
          width: 2,
          points: { show: false },
          // Away from the pointer, the legend shows the latest value.
          value: (plot, value, i, at) =>
            perSecond(at === null ? (plot.data[i]?.[plot.data[0].length - 1] ?? null) : value),
        }),
      ),
    ],
  };
}

const colourOf = (series?: Series) => (series ? COLOURS[series.colour] : "");

export function Chart({ title, series }: { title: string; series: Series[] }) {
  const { history } = useSnapshot();
  const area = useRef<HTMLDivElement>(null);
  const legend = useRef<HTMLDivElement>(null);
  const plot = useRef<uPlot>(null);
  const shape = useRef(series);

  useEffect(() => {
    const element = area.current;
    if (!element) return undefined;
    const mountLegend = (table: HTMLElement) => legend.current?.replaceChildren(table);
    const created = new uPlot(options(shape.current, mountLegend), undefined, element);
    const resizing = new ResizeObserver(() => created.setSize({ width: element.clientWidth, height: HEIGHT }));
    resizing.observe(element);
    plot.current = created;
    return () => {
      resizing.disconnect();
      created.destroy();
    };
  }, []);
  useEffect(() => {
    plot.current?.setData([history.map(({ at }) => at), ...series.map(({ values }) => values)]);
  }, [history, series]);

  return (
    <Card title={title} actions={<div ref={legend} />}>
      <div class="chart" ref={area} role="img" aria-label={`${title}, since this page was opened`} />
    </Card>
  );
}
