-- Sends one templated request for a while, lets the requests under way finish, and reports on one line.
-- Ending cleanly matters where a request takes seconds: wrk's own cut-off would leave that work uncounted.
local ffi = require("ffi")
ffi.cdef [[
  typedef struct { long seconds; long nanoseconds; } instant;
  int clock_gettime(int clock, instant *out);
  int getpid(void);
  int kill(int pid, int signal);
]]

local function now()
  local out = ffi.new("instant")
  ffi.C.clock_gettime(0, out)
  return tonumber(out.seconds) + tonumber(out.nanoseconds) / 1e9
end

local function read(path)
  local file = assert(io.open(path, "rb"))
  local text = file:read("*a")
  file:close()
  return text
end

local function split(text)
  local parts = {}
  for part, mark in (text .. "@END@"):gmatch("(.-)@(%u+)@") do
    parts[#parts + 1] = part
    parts[#parts + 1] = mark
  end
  parts[#parts] = nil
  return parts
end

local main
function setup(thread) main = thread end

local path, body, picks, wanted, unwanted, postponing, seconds, began
sent, answered, postponed, wrong, elapsed, sample = 0, 0, 0, 0, 0, ""

function init(args)
  local folder = args[1]
  wrk.method, seconds = args[2], tonumber(args[3])
  math.randomseed(tonumber(args[4]))
  path, body = split(read(folder .. "/path")), split(read(folder .. "/body"))
  wanted, unwanted = read(folder .. "/wanted"), read(folder .. "/unwanted")
  postponing = read(folder .. "/postponed")
  picks = {}
  for line in io.lines(folder .. "/picks") do picks[#picks + 1] = line end
end

local function timestamp()
  local at = now()
  return os.date("!%Y-%m-%dT%H:%M:%S", math.floor(at)) .. string.format(".%03dZ", math.floor(at % 1 * 1000))
end

-- The marks are described with `Load`, in load.py.
local turn = 0
local function filled(parts)
  local out = {}
  for n, part in ipairs(parts) do
    if n % 2 == 1 then
      out[n] = part
    elseif part == "NEW" then
      out[n] = string.format("%08x%08x", math.random(0, 2 ^ 31 - 1), math.random(0, 2 ^ 31 - 1))
    elseif part == "NOW" then
      out[n] = timestamp()
    elseif part == "TURN" then
      out[n] = picks[turn % #picks + 1]
    else
      out[n] = picks[math.random(#picks)]
    end
  end
  return table.concat(out)
end

function delay()
  began = began or now()
  if now() < began + seconds then
    sent = sent + 1
    return 0
  end
  if answered == sent then ffi.C.kill(ffi.C.getpid(), 2) end
  return 3600000
end

function request()
  turn = turn + 1
  local text = filled(body)
  return wrk.format(nil, filled(path), nil, text ~= "" and text or nil)
end

function response(status, _, text)
  answered, elapsed = answered + 1, now() - began
  if postponing ~= "" and text:find(postponing, 1, true) then
    postponed = postponed + 1
  elseif status >= 300 or not text:find(wanted, 1, true) or (unwanted ~= "" and text:find(unwanted, 1, true)) then
    wrong, sample = wrong + 1, status .. " " .. text:sub(1, 300):gsub("%s", " ")
  end
end

function done(summary, latency)
  local errors = summary.errors
  local lost = main:get("sent") - main:get("answered")
  local faults = main:get("wrong") + lost + errors.connect + errors.write + errors.timeout
  print(string.format("RESULT %d %f %d %d %d %d %s", main:get("answered"), main:get("elapsed"),
    latency:percentile(50), latency:percentile(99), main:get("postponed"), faults, main:get("sample")))
end
