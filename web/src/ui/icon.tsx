const paths = {
  overview: "M3 12h4l3-8 4 16 3-8h4",
  topics: "M12 3l9 5-9 5-9-5zM3 12.5l9 5 9-5M3 17l9 5 9-5",
  groups: "M3 12h6m0 0l5-6h7M9 12h12M9 12l5 6h7",
  timers: "M12 21a8 8 0 1 0 0-16 8 8 0 0 0 0 16zM12 9v4l3 2M9 2h6",
  schedules: "M4 5h16v16H4zM4 10h16M8 3v4M16 3v4",
  transactions: "M4 8h15m-4-4l4 4-4 4M20 16H5m4-4l-4 4 4 4",
  namespaces: "M4 4h7v7H4zM13 4h7v7h-7zM4 13h7v7H4zM13 13h7v7h-7z",
  keys: "M8 19a4 4 0 1 0 0-8 4 4 0 0 0 0 8zM11 12l9-9M16 7l3 3",
  audit: "M9 6h11M9 12h11M9 18h11M4 6h1M4 12h1M4 18h1",
  book: "M5 19V5a2 2 0 0 1 2-2h12v14H7a2 2 0 0 0 0 4h12M9 8h6",
  search: "M11 18a7 7 0 1 0 0-14 7 7 0 0 0 0 14zM16 16l5 5",
  theme: "M12 21a9 9 0 1 0 0-18 9 9 0 0 0 0 18zM12 3v18M12 8h7M12 12h9M12 16h7",
  alert: "M12 3l10 18H2zM12 10v5M12 18v.01",
  check: "M5 13l4 4L19 7",
  copy: "M9 9h11v11H9zM5 15H4V4h11v1",
  chevron: "M9 6l6 6-6 6",
};

export type IconName = keyof typeof paths;

export function Icon({ name }: { name: IconName }) {
  return (
    <svg class={`icon icon-${name}`} viewBox="0 0 24 24" aria-hidden="true">
      <path d={paths[name]} />
    </svg>
  );
}

export function Brand({ to }: { to: string }) {
  return (
    <a class="brand" href={to}>
      <img src="assets/icon.svg" alt="" width="28" height="28" />
      Halfpast
    </a>
  );
}
