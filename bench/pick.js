// The peer for SARIF: what a team would write for itself.
const { runs } = JSON.parse(require("node:fs").readFileSync(process.argv[2], "utf8"));
const picked = runs[0].results.map((result) => {
  const place = result.locations[0].physicalLocation;
  return { rule: result.ruleId, message: result.message.text, path: place.artifactLocation.uri, line: place.region.startLine };
});
console.log(JSON.stringify(picked));
