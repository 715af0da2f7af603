-- The prelude of every script. KEYS[1] is the queue's key prefix, whose hash tag
-- puts all of these in one slot of a Redis Cluster:
--
--   settings       string  job.Settings as JSON
--   totals         hash    bytes held, those of results and of fetched ones, lifetime counts, the salt of job ids
--   jobs           hash    id -> "size fingerprint requester,requester"; the backlog
--   requests       hash    id -> the request, of jobs and of dead letters
--   attempts       hash    id -> deliveries so far
--   lanes          set     the lanes that have had jobs or workers
--   lane:LANE      stream  an entry for each job, from submission to its end;
--                          the group's pending entries are the workers' claims
--   retry:LANE     zset    entry -> when it may be claimed again
--   workers:LANE   zset    worker -> when its liveness expires
--   swept:LANE     string  while it exists, no worker searches for expired claims
--   active:LANE    string  expires once no worker has renewed for half of claim_timeout
--   result:ID      string  "second fingerprint response", expiring at that second
--   expiry         zset    the seconds at which results expire
--   expiring       hash    second -> the bytes of its results
--   fetched        zset    "second size id" -> second, for results that a client has received
--   dead           zset    id -> when it became a dead letter
--   letters        hash    id -> {lane, attempts, error, size, fingerprint} as JSON
--   replies:NAME   list    "id response" or "id", for the requester of that name
--
-- A lane is a selector, or '' for jobs without one. Times are milliseconds on
-- Redis's clock. Records may grow at their end, except those that end in a response;
-- a script that rewrites a record preserves the members that it does not know.

local call = redis.call
local prefix = KEYS[1]
local totals, jobs, requests = prefix .. 'totals', prefix .. 'jobs', prefix .. 'requests'
local attempts, lanes = prefix .. 'attempts', prefix .. 'lanes'
local dead, letters = prefix .. 'dead', prefix .. 'letters'
local expiry, expiring = prefix .. 'expiry', prefix .. 'expiring'
local result = prefix .. 'result:'

local GROUP = 'workers'
-- The approximate memory that Redis uses for a job or a result besides its record, in bytes.
local OVERHEAD = 256
-- A script reads no further request past this many bytes, because Redis serves no
-- other client while Lua copies them.
local MAX_CALL_BYTES = 4 * 1024 * 1024

local function get_time()
  local time = call('TIME')
  return time[1] * 1000 + math.floor(time[2] / 1000)
end

-- Runs a variadic command on key with items, unless items is empty.
local function call_batch(command, key, items)
  if #items > 0 then return call(command, key, unpack(items)) end
end

-- Adds amount to the member name of totals.
local function add_to_total(name, amount)
  if amount ~= 0 then call('HINCRBY', totals, name, amount) end
end

-- Returns the size, fingerprint, requesters and the rest of a value of jobs.
local function parse_job(record)
  local size, fingerprint, requesters, rest = string.match(record, '^(%d+) (%S*) (%S*)(.*)')
  return tonumber(size), fingerprint, requesters, rest
end

-- Returns the expiry and the fingerprint, or nil.
local function parse_result(record)
  return string.match(record, '^(%d+) (%S*) ')
end

-- Returns enough of a result for parse_result, or '' if there is none.
local function get_result_prefix(key)
  return call('GETRANGE', key, 0, 255)
end

-- Returns a lane's stream, and creates it if it does not exist.
local function open_stream(lane)
  local stream = prefix .. 'lane:' .. lane
  if call('EXISTS', stream) == 0 then
    call('XGROUP', 'CREATE', stream, GROUP, '0', 'MKSTREAM')
    call('SADD', lanes, lane)
  end
  return stream
end

-- Stores a node's settings and returns them decoded.
local function store_settings(settings)
  if call('GET', prefix .. 'settings') ~= settings then call('SET', prefix .. 'settings', settings) end
  return cjson.decode(settings)
end

-- Returns the bytes that the queue holds, less the results that have expired.
local function get_bytes_held(now)
  local seconds = call('ZRANGEBYSCORE', expiry, '-inf', now / 1000, 'LIMIT', 0, 1000)
  if #seconds > 0 then
    local freed = 0
    for _, size in ipairs(call_batch('HMGET', expiring, seconds)) do freed = freed + (size or 0) end
    call_batch('HDEL', expiring, seconds)
    call_batch('ZREM', expiry, seconds)
    add_to_total('bytes', -freed)
    add_to_total('result_bytes', -freed)
  end
  return tonumber(call('HGET', totals, 'bytes') or 0)
end
