-- For wrk: asks for rows by a random value of one column. Its arguments are the column and its largest value.
local path, largest
local threads = 0

function setup(thread)
  threads = threads + 1
  thread:set("seed", threads)
end

function init(args)
  math.randomseed(seed)
  path, largest = "GET /v1/views/joined/rows?" .. args[1] .. "=", tonumber(args[2])
end

function request()
  return path .. math.random(largest) .. " HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n"
end

-- The last line of the output: requests a second, the 99th percentile in microseconds, and failures.
function done(summary, latency)
  local e = summary.errors
  print(summary.requests / summary.duration * 1e6, latency:percentile(99),
        e.connect + e.read + e.write + e.status + e.timeout)
end
