import type { Finding } from "../topology/model";
import { Prose, sentence } from "../ui/notices";

export function Findings({ findings, onPick }: { findings: Finding[]; onPick?(finding: Finding): void }) {
  return (
    <ul className="findings">
      {findings.map((finding, at) => (
        <li key={at} className={finding.severity === "error" ? "alert error" : "alert warning"}>
          <p>
            <Prose text={`${sentence(finding.message)}.`} />{" "}
            <span className="help">{finding.help && <Prose text={finding.help} />}</span>
          </p>
          {onPick && (finding.line ?? finding.part) && (
            <button className="link" disabled={Boolean(finding.file)} onClick={() => onPick(finding)}>
              {finding.part ?? `${finding.file ?? "line"} ${finding.line}`}
            </button>
          )}
        </li>
      ))}
    </ul>
  );
}
