// An HTTP server on the given loopback port, which answers 500 if its arithmetic goes wrong.
'use strict';

function checksum(count) {
  let sum = 0;
  for (let i = 1; i <= count; i++) sum += i;
  return sum;
}

require('node:http')
  .createServer((request, response) => {
    response.statusCode = checksum(50000) === 1250025000 ? 200 : 500;
    response.end('ok\n');
  })
  .listen(Number(process.argv[2]), '127.0.0.1');
