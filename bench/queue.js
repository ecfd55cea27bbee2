// graphile-worker with empty jobs: how soon a waiting worker starts one, and how many 16 workers finish in a second.
const { run, runOnce, makeWorkerUtils, Logger } = require("graphile-worker");

const LATENCIES = 1000;
const JOBS = 20000;
const options = { connectionString: process.env.DATABASE_URL, logger: new Logger(() => () => {}), noHandleSignals: true };

async function main() {
  const utils = await makeWorkerUtils(options);
  await utils.migrate();

  let started;
  const runner = await run({ ...options, concurrency: 1, taskList: { empty: () => started(performance.now()) } });
  const times = [];
  while (times.length < LATENCIES) {
    await new Promise((resolve) => setTimeout(resolve, 5));
    const [running, start] = [new Promise((resolve) => (started = resolve)), performance.now()];
    await utils.addJob("empty", {});
    times.push((await running) - start);
  }
  await runner.stop();
  times.sort((a, b) => a - b);

  await utils.withPgClient((client) => client.query(`SELECT graphile_worker.add_job('empty') FROM generate_series(1, ${JOBS})`));
  await utils.withPgClient((client) => client.query("ANALYZE"));
  const start = performance.now();
  await runOnce({ ...options, concurrency: 16, maxPoolSize: 17, taskList: { empty: () => {} } });
  const perSecond = (JOBS * 1000) / (performance.now() - start);
  await utils.release();
  console.log(JSON.stringify({ p50: times[LATENCIES / 2], p99: times[LATENCIES * 0.99], per_second: perSecond }));
}

main();
