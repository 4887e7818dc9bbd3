const PATHS = {
  topology: "M3 4h6v5H3zM15 9.5h6v5h-6zM3 15h6v5H3zM9 6.5c3 0 3 5.5 6 5.5M9 17.5c3 0 3-5.5 6-5.5",
  query: "M10.5 18a7.5 7.5 0 1 0 0-15 7.5 7.5 0 0 0 0 15zM16 16l5 5M6.5 12l2.5-3 2.5 3.5 3-4",
  source:
    "M12 12h.01M8.5 8.5a5 5 0 0 0 0 7M15.5 8.5a5 5 0 0 1 0 7M5.5 5.5a9 9 0 0 0 0 13M18.5 5.5a9 9 0 0 1 0 13",
  node: "M3 13h4l3-8 4 14 3-6h4",
  flow: "M12 4 3 9l9 5 9-5zM3 14.5l9 5 9-5",
  sink: "M12 4v10m-4-4 4 4 4-4M4 15v3a2 2 0 0 0 2 2h12a2 2 0 0 0 2-2v-3",
  plugin: "M9 3v5M15 3v5M6 8h12v4a6 6 0 0 1-12 0zM12 18v3",
  file: "M7 3h7l5 5v12a1 1 0 0 1-1 1H7a1 1 0 0 1-1-1V4a1 1 0 0 1 1-1zM14 3v5h5",
  key: "M8 20a4 4 0 1 0 0-8 4 4 0 0 0 0 8zM11 13l9-9M16 8l3 3",
  example: "M12 3l2.3 6.7L21 12l-6.7 2.3L12 21l-2.3-6.7L3 12l6.7-2.3z",
  admin: "M12 3l8 3v6c0 4.5-3.3 7.6-8 9-4.7-1.4-8-4.5-8-9V6z",
  user: "M12 12a4 4 0 1 0 0-8 4 4 0 0 0 0 8zM4.5 20a7.5 7 0 0 1 15 0",
  add: "M12 5v14M5 12h14",
  close: "M6 6l12 12M18 6 6 18",
  play: "M7 5l12 7-12 7z",
  pause: "M8 5v14M16 5v14",
  stop: "M6 6h12v12H6z",
  edit: "M4 20l1-4L16 5l3 3L8 19zM14 7l3 3",
  undo: "M9 5 4 10l5 5M4 10h10a5 5 0 0 1 0 10h-3",
  redo: "m15 5 5 5-5 5M20 10H10a5 5 0 0 0 0 10h3",
  eye: "M2 12s3.5-7 10-7 10 7 10 7-3.5 7-10 7S2 12 2 12zM12 15a3 3 0 1 0 0-6 3 3 0 0 0 0 6z",
  upload: "M12 15V5m-4 4 4-4 4 4M4 15v3a2 2 0 0 0 2 2h12a2 2 0 0 0 2-2v-3",
  download: "M12 4v11m-5-5 5 5 5-5M5 20h14",
  tune: "M4 7h8M16 7h4M16 4v6M4 17h4M12 17h8M8 14v6",
  share: "M9 11a3.5 3.5 0 1 0 0-7 3.5 3.5 0 0 0 0 7zM2.5 20a6.5 6 0 0 1 13 0M19 8v6M16 11h6",
  remove: "M4 7h16M10 4h4M6 7l1 13h10l1-13M10 11v5M14 11v5",
  warning: "M12 4 2.5 20h19zM12 10v4M12 17h.01",
  done: "m5 13 4.5 4.5L19 7",
};

export type IconName = keyof typeof PATHS;

export function Icon({ name }: { name: IconName }) {
  return (
    <svg className="icon" viewBox="0 0 24 24" aria-hidden>
      <path d={PATHS[name]} />
    </svg>
  );
}
