-- The functions that end a delivery. This file is prepended to work.lua.

local lane, worker = ARGV[1], ARGV[2]
local now = get_time()
local stream, retry = open_stream(lane), prefix .. 'retry:' .. lane
local settings_text = call('GET', prefix .. 'settings') or ARGV[3]
local settings = cjson.decode(settings_text)

-- A larger response is not copied into a reply: the requester fetches it.
local MAX_INLINE = 16384
-- How long replies are kept, in milliseconds. A live requester reads them at once.
local REPLY_TTL = 10000

local replies = {} -- By the list of requesters, as a job's record has it.
local function queue_reply(requesters, message)
  if requesters == '' then return end
  local list = replies[requesters] or {}
  replies[requesters], list[#list + 1] = list, message
end

local function send_replies()
  for requesters, list in pairs(replies) do
    for name in string.gmatch(requesters, '[^,]+') do
      local key = prefix .. 'replies:' .. name
      if call_batch('RPUSH', key, list) == #list then call('PEXPIRE', key, REPLY_TTL) end
    end
  end
end

local function remove_entries(entries)
  call('XACK', stream, GROUP, unpack(entries))
  call_batch('XDEL', stream, entries)
  call_batch('ZREM', retry, entries)
end

-- Stores results. The first response to a job wins, whichever worker holds its claim.
local function complete_jobs(entries, ids, responses)
  local second = string.format('%d', math.ceil((now + settings.result_ttl) / 1000))
  local completed_ids, seen, freed, added = {}, {}, 0, 0
  for i, record in ipairs(call_batch('HMGET', jobs, ids)) do
    local id, response = ids[i], responses[i]
    if record and not seen[id] then
      local size, fingerprint, requesters = parse_job(record)
      local value = second .. ' ' .. fingerprint .. ' ' .. response
      call('SET', result .. id, value, 'EXAT', second)
      queue_reply(requesters, #response <= MAX_INLINE and id .. ' ' .. response or id)
      seen[id], completed_ids[#completed_ids + 1], freed, added = true, id, freed + size, added + #value + OVERHEAD
    end
  end
  remove_entries(entries)
  if #completed_ids == 0 then return end
  call_batch('HDEL', jobs, completed_ids)
  call_batch('HDEL', requests, completed_ids)
  call_batch('HDEL', attempts, completed_ids)
  if call('HINCRBY', expiring, second, added) == added then call('ZADD', expiry, second, second) end
  add_to_total('bytes', added - freed)
  add_to_total('result_bytes', added)
  add_to_total('completed', #completed_ids)
end

-- Ends a claim. The entry stays in the stream, and can be claimed again after delay.
local function release_claim(entry, delay)
  call('XACK', stream, GROUP, entry)
  call('ZADD', retry, now + delay, entry)
end

-- Releases a claim, and does not count its attempt.
local function postpone_job(entry, id, delay)
  if call('HINCRBY', attempts, id, -1) <= 0 then call('HDEL', attempts, id) end
  release_claim(entry, delay)
end

local function dead_letter_job(entry, id, reason)
  remove_entries({entry})
  local record = call('HGET', jobs, id)
  if not record then return end
  local size, fingerprint, requesters = parse_job(record)
  local attempt_count = tonumber(call('HGET', attempts, id) or 0)
  call('HSET', letters, id, cjson.encode({lane = lane, attempts = attempt_count, error = reason, size = size, fingerprint = fingerprint}))
  call('ZADD', dead, now, id)
  call('HDEL', jobs, id)
  call('HDEL', attempts, id)
  add_to_total('failed', 1)
  add_to_total('unreported', 1)
  queue_reply(requesters, id)
end

local function fail_attempt(entry, id, delay, reason)
  if tonumber(call('HGET', attempts, id) or 0) >= settings.max_attempts then return dead_letter_job(entry, id, reason) end
  add_to_total('retried', 1)
  release_claim(entry, delay)
end
