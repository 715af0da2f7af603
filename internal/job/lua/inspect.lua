-- ARGV: settings, a salt to store if there is none, '1' for an audit.
-- Returns: job.Inspection as JSON.

local now, audit = get_time(), ARGV[3] == '1'
if audit then store_settings(ARGV[1]) end
call('HSETNX', totals, 'salt', ARGV[2])

local stats = {backlog = call('HLEN', jobs), bytes = get_bytes_held(now), dead = call('ZCARD', dead)}
evict_fetched(cjson.decode(ARGV[1]).max_bytes - stats.bytes, now)
local stored = call('HMGET', totals, 'salt', 'completed', 'retried', 'failed', 'unreported')
stats.salt, stats.completed = stored[1], tonumber(stored[2] or 0)
stats.retried, stats.failed = tonumber(stored[3] or 0), tonumber(stored[4] or 0)

for _, lane in ipairs(call('SMEMBERS', lanes)) do
  local stream = open_stream(lane)
  local oldest = call('XRANGE', stream, '-', '+', 'COUNT', 1)[1]
  local lane_stats = {
    name = lane,
    backlog = call('XLEN', stream),
    running = call('XPENDING', stream, GROUP)[1],
    retrying = call('ZCARD', prefix .. 'retry:' .. lane),
    workers = call('ZCOUNT', prefix .. 'workers:' .. lane, now, '+inf'),
    age_seconds = oldest and math.max(now - string.match(oldest[1], '%d+'), 0) / 1000 or 0,
  }
  if lane_stats.backlog + lane_stats.workers > 0 then
    stats.lanes = stats.lanes or {}
    table.insert(stats.lanes, lane_stats)
  end
end

-- Returns a value from INFO, or nil if the ACL denies that command. In a script it
-- describes the server that holds the queue.
local function get_info(section, name)
  local text = redis.pcall('INFO', section)
  return type(text) == 'string' and string.match(text, '\n' .. name .. ':(%S+)') or nil
end

if audit then
  stats.audit = {newly_dead = tonumber(stored[5] or 0), no_append_only_file = get_info('persistence', 'aof_enabled') == '0'}
  local policy = get_info('memory', 'maxmemory_policy')
  if policy ~= 'noeviction' and get_info('memory', 'maxmemory') ~= '0' then stats.audit.eviction_policy = policy end
  if stored[5] then call('HDEL', totals, 'unreported') end
end
return cjson.encode(stats)
