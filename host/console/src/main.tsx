import "@xyflow/react/dist/base.css";
import "uplot/dist/uPlot.min.css";
import "./styles/base.css";
import "./styles/controls.css";
import "./styles/overlays.css";
import "./styles/pages.css";
import "./styles/workbench.css";
import "./styles/graph.css";
import "./styles/data.css";
import "./styles/query.css";
import "./styles/tune.css";

import { StrictMode } from "react";
import { createRoot } from "react-dom/client";

import { App } from "./App";

createRoot(document.getElementById("root")!).render(
  <StrictMode>
    <App />
  </StrictMode>,
);
