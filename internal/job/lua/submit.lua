-- Stores groups of jobs, each group atomically. A job that is already
-- known is not stored again, so the call is safe to repeat.
--
-- ARGV: settings, requester, then for each group its size and whether the
--       requester waits, then for each of its jobs id, lane, fingerprint, request.
-- Returns: backlog, bytes, each group's outcome, the ids that have already ended.

local STORED, BACKLOG_FULL, BYTES_FULL, CONFLICT = 0, 1, 2, 3
-- Requesters past this many bytes of names find the result by polling.
local MAX_REQUESTERS = 256

local settings, requester = store_settings(ARGV[1]), ARGV[2]
local backlog, held = call('HLEN', jobs), get_bytes_held(get_time())

local groups, ids, results = {}, {}, {}
local at = 3
while at <= #ARGV do
  local first = at + 2
  local last = first + 4 * (ARGV[at] - 1)
  groups[#groups + 1] = {first, last, ARGV[at + 1] == '1' and requester or ''}
  for i = first, last, 4 do
    ids[#ids + 1], results[#ids + 1] = ARGV[i], result .. ARGV[i]
  end
  at = last + 4
end

-- Records of the jobs in the backlog, and fingerprints of those that have ended.
local live, ended = {}, {}
local records, dead_letters = call_batch('HMGET', jobs, ids), call_batch('HMGET', letters, ids)
local has_results = call('EXISTS', unpack(results)) > 0
for i, id in ipairs(ids) do
  if records[i] then
    live[id] = records[i]
  elseif dead_letters[i] then
    ended[id] = cjson.decode(dead_letters[i]).fingerprint
  elseif has_results then
    ended[id] = select(2, parse_result(get_result_prefix(results[i])))
  end
end

local bytes = held
local function admit_group(first, last)
  local added, size = 0, 0
  for i = first, last, 4 do
    local id = ARGV[i]
    local known = ended[id] or live[id] and select(2, parse_job(live[id]))
    if not known then
      added, size = added + 1, size + #ARGV[i + 3] + OVERHEAD
    elseif known ~= ARGV[i + 2] then
      return CONFLICT
    end
  end
  if added > 0 and backlog + added > settings.max_backlog then return BACKLOG_FULL end
  if added > 0 and bytes + size > settings.max_bytes then return BYTES_FULL end
  backlog, bytes = backlog + added, bytes + size
  return STORED
end

local streams, new_records, new_requests, finished_ids = {}, {}, {}, {}
local function set_record(id, value)
  local n = #new_records
  live[id], new_records[n + 1], new_records[n + 2] = value, id, value
end

local function add_requester(id, waiter)
  local size, fingerprint, requesters, rest = parse_job(live[id])
  if #requesters < MAX_REQUESTERS and not string.find(requesters, waiter, 1, true) then
    set_record(id, size .. ' ' .. fingerprint .. ' ' .. requesters .. ',' .. waiter .. rest)
  end
end

local function store_job(i, waiter)
  local id, lane, request = ARGV[i], ARGV[i + 1], ARGV[i + 3]
  if ended[id] then
    finished_ids[#finished_ids + 1] = id
    set_fetched(id, false) -- This requester has yet to receive the result.
  elseif live[id] then
    add_requester(id, waiter)
  else
    streams[lane] = streams[lane] or open_stream(lane)
    call('XADD', streams[lane], '*', 'id', id)
    set_record(id, string.format('%d %s %s', #request + OVERHEAD, ARGV[i + 2], waiter))
    local n = #new_requests
    new_requests[n + 1], new_requests[n + 2] = id, request
  end
end

local outcomes = {}
for g, group in ipairs(groups) do
  outcomes[g] = admit_group(group[1], group[2])
  if outcomes[g] == STORED then
    for i = group[1], group[2], 4 do store_job(i, group[3]) end
  end
end
call_batch('HSET', jobs, new_records)
call_batch('HSET', requests, new_requests)
add_to_total('bytes', bytes - held)
return {backlog, bytes, outcomes, finished_ids}
