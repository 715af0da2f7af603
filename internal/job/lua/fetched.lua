-- Fetched results: those that a client has received. They do not count as bytes
-- held, and are kept for repeated requests only in the space that is left under
-- max_bytes. This file is prepended to the scripts that use its functions.

local fetched = prefix .. 'fetched'
-- The maximum number of fetched results that one call evicts.
local MAX_EVICTIONS = 1000

-- Adds size, which may be negative, to the bytes held by results that expire at second.
local function count_result_bytes(second, size)
  if call('HEXISTS', expiring, second) == 0 then return end -- get_bytes_held has subtracted them.
  call('HINCRBY', expiring, second, size)
  add_to_total('bytes', size)
  add_to_total('result_bytes', size)
end

-- Moves the result of id, if there is one, into or out of the fetched results.
local function set_fetched(id, is_fetched)
  local second = parse_result(get_result_prefix(result .. id))
  if not second then return end
  local size = call('STRLEN', result .. id) + OVERHEAD
  local member = string.format('%s %d %s', second, size, id)
  local change = is_fetched and call('ZADD', fetched, second, member) or -call('ZREM', fetched, member)
  if change == 0 then return end
  add_to_total('fetched_bytes', change * size)
  count_result_bytes(second, -change * size)
end

-- Removes expired entries, and deletes the oldest fetched results until the rest
-- fit in free_bytes.
local function evict_fetched(free_bytes, now)
  local total, freed = tonumber(call('HGET', totals, 'fetched_bytes') or 0), 0
  for _ = 1, MAX_EVICTIONS do
    local member = freed < total and call('ZRANGE', fetched, 0, 0)[1]
    if not member then break end
    local second, size, id = string.match(member, '^(%d+) (%d+) (%S+)')
    if second * 1000 > now then -- Once it has expired, id may belong to a later job.
      if total - freed <= free_bytes then break end
      call('DEL', result .. id)
    end
    call('ZREM', fetched, member)
    freed = freed + size
  end
  add_to_total('fetched_bytes', -freed)
end

