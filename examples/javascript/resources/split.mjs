// A bolt that emits each word of a line, in lower case and without punctuation.

import { runBolt } from "./multilang.mjs";

await runBolt(({ line }, emit) => {
  for (const [word] of line.toLowerCase().matchAll(/[\p{L}\p{N}]+/gu)) {
    emit([word]);
  }
});
