// server.js FOLDER PORT [cluster] - the current ClickHouse, which its makers publish as the library
// chdb, behind as much of the server's HTTP interface as livegrind uses. It listens on loopback.
// A library cannot serve other shards, so its cluster has one: itself.

import { writeFile } from "node:fs/promises";
import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";
import { Session } from "chdb";

const [folder, port, cluster] = process.argv.slice(2);
const shard = `<shard><replica><host>127.0.0.1</host><port>${port}</port></replica></shard>`;
const servers = cluster ? `<livegrind>${shard}</livegrind>` : "";
await writeFile(
  `${folder}/config.xml`,
  `<clickhouse><tcp_port>${port}</tcp_port><remote_servers>${servers}</remote_servers></clickhouse>`,
);
const session = new Session(`${folder}/data`, {
  connectionArgs: [`--config-file=${folder}/config.xml`],
});
/** @type {Promise<unknown>} A session runs one statement at a time. */
let last = Promise.resolve();

/** @param {URLSearchParams} parameters */
async function applySettings(parameters) {
  parameters.delete("wait_end_of_query"); // of the interface, and always so here
  const settings = [...parameters].map(([name, value]) => `${name} = ${value}`);
  if (settings.length) await session.queryAsync(`SET ${settings.join(", ")}`);
}

/**
 * The library takes a statement as text, so bytes that are not go by another way.
 * @param {Buffer} statement
 */
async function run(statement) {
  const text = statement.toString("latin1");
  const insert = /^(INSERT INTO [^\n']*) FORMAT (\w+)\n/.exec(text);
  if (insert) {
    await writeFile(`${folder}/rows`, statement.subarray(insert[0].length));
    return session.queryAsync(`${insert[1]} FROM INFILE '${folder}/rows' FORMAT ${insert[2]}`);
  }
  const escaped = text.replace(/[\x80-\xff]/g, (byte) => `\\x${byte.charCodeAt(0).toString(16)}`);
  return session.queryAsync(escaped, { format: "TabSeparated" });
}

createServer(async (request, response) => {
  const { searchParams } = new URL(request.url ?? "/", "http://localhost");
  try {
    const statement = await buffer(request);
    const result = last.then(async () => {
      await applySettings(searchParams);
      return run(statement.length ? statement : Buffer.from("SELECT 'Ok.'"));
    });
    last = result.catch(() => {});
    response.end((await result).bytes());
  } catch (error) {
    response.writeHead(500).end(error instanceof Error ? error.message : String(error));
  }
}).listen(Number(port), "127.0.0.1");
