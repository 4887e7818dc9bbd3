import { type Value, isSettings } from "../topology/value";

/** Of a whole request. */
const MOST_MEGABYTES = 1;

/** A file of known incidents. */
export interface Labels {
  name: string;
  text: string;
  /** Their names, if it is JSON with a list for each data set. */
  lists: string[];
}

function listsIn(text: string): string[] {
  try {
    const json = JSON.parse(text) as Value;
    return isSettings(json) && Object.values(json).every(Array.isArray) ? Object.keys(json) : [];
  } catch {
    return [];
  }
}

export async function readLabels(file: File): Promise<Labels> {
  if (file.size > MOST_MEGABYTES * 2 ** 20)
    throw new Error(`the labels pass the limit of ${MOST_MEGABYTES} MB`);
  const text = await file.text();
  return { name: file.name, text, lists: listsIn(text) };
}
