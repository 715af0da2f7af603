-- Store.Sync. Times are microseconds of Redis's clock.
-- KEYS: records (hash), versions (sorted set), expiries (sorted set)
-- ARGV: an unused epoch, the cursor's epoch and version, MaxRecords, IsPaged (1 or 0), and
--       for each write its key, timestamp (0 for now), TTL and value
-- Returns the time, epoch, version, IsFull and HasMore (1 or 0), then pairs of key and record.
local MAX_PAGE_RECORDS, MAX_PAGE_BYTES = 2000, 2 * 1024 * 1024
local records, versions, expiries = KEYS[1], KEYS[2], KEYS[3]
local sinceVersion, maxRecords = tonumber(ARGV[3]), tonumber(ARGV[4])
local time = redis.call('TIME')
local now = time[1] * 1000000 + time[2]

local function deleteRecords(keys)
  for _, key in ipairs(keys) do
    redis.call('HDEL', records, '=' .. key)
    redis.call('ZREM', versions, key)
    redis.call('ZREM', expiries, key)
  end
end

-- Compares bytewise. Lua's > operator depends on the server's locale.
local function isGreater(a, b)
  if a == b then return false end
  local i = 1
  while a:byte(i) == b:byte(i) do i = i + 1 end
  return (a:byte(i) or -1) > (b:byte(i) or -1)
end

local metadata = redis.call('HMGET', records, 'epoch', 'version')
local epoch, version = metadata[1], tonumber(metadata[2]) or 0
if not epoch and #ARGV == 5 then return {now, '', 0, 1, 0} end
-- At maxmemory Redis rejects only a script's first write, and never a deletion. This
-- write comes first, so that a full Redis rejects the whole batch and not a part.
if #ARGV > 5 then redis.call('HSET', records, 'version', version) end
if not epoch then redis.call('DEL', versions, expiries) end
-- A cursor ahead of the table's version means that Redis was restored from an older snapshot.
local isNewEpoch = not epoch or (epoch == ARGV[2] and sinceVersion > version)
if isNewEpoch then epoch = ARGV[1] end

deleteRecords(redis.call('ZRANGEBYSCORE', expiries, '-inf', now))
for i = 6, #ARGV, 4 do
  local key, timestamp, ttl, value = ARGV[i], tonumber(ARGV[i + 1]), tonumber(ARGV[i + 2]), ARGV[i + 3]
  local oldTimestamp, oldValue = (redis.call('HGET', records, '=' .. key) or ''):match('^(%d+) %d+ (.*)$')
  oldTimestamp = tonumber(oldTimestamp) or 0
  if timestamp == 0 then timestamp = math.max(now, oldTimestamp + 1) end
  if timestamp > oldTimestamp or (timestamp == oldTimestamp and isGreater(value, oldValue)) then
    version = version + 1
    redis.call('HSET', records, '=' .. key, string.format('%.0f %.0f ', timestamp, ttl) .. value)
    redis.call('ZADD', versions, version, key)
    redis.call('ZADD', expiries, timestamp + ttl, key)
  end
end
if #ARGV > 5 or isNewEpoch then
  redis.call('HSET', records, 'epoch', epoch, 'version', version)
  deleteRecords(redis.call('ZRANGEBYSCORE', expiries, '-inf', now))
  if maxRecords > 0 then deleteRecords(redis.call('ZRANGE', expiries, 0, -maxRecords - 1)) end
  -- An unused table expires one minute after its last record.
  local lastExpiry = redis.call('ZRANGE', expiries, -1, -1, 'WITHSCORES')[2] or now
  for _, key in ipairs(KEYS) do
    redis.call('PEXPIREAT', key, string.format('%.0f', lastExpiry / 1000 + 60000))
  end
end

local isFull, isPaged, byteCount = epoch ~= ARGV[2], ARGV[5] == '1', 0
local reply = {now, epoch, version, isFull and 1 or 0, 0}
local minVersion, maxCount = isFull and 0 or sinceVersion + 1, isPaged and MAX_PAGE_RECORDS + 1 or -1
for i, key in ipairs(redis.call('ZRANGEBYSCORE', versions, minVersion, '+inf', 'LIMIT', 0, maxCount)) do
  if isPaged and (i > MAX_PAGE_RECORDS or byteCount > MAX_PAGE_BYTES) then
    reply[3], reply[5] = redis.call('ZSCORE', versions, key) - 1, 1
    break
  end
  local record = redis.call('HGET', records, '=' .. key) or ''
  reply[#reply + 1] = key
  reply[#reply + 1] = record
  byteCount = byteCount + #record
end
return reply
