-- Deletes results before they expire. ARGV: ids, of which none is marked as fetched.

local keys, freed = {}, {}
for i, id in ipairs(ARGV) do keys[i] = result .. id end
-- MGET is fastest, but copies whole results, so it is used only while they are small.
local records = tonumber(call('HGET', totals, 'result_bytes') or 0) <= MAX_CALL_BYTES and call('MGET', unpack(keys))
for i, key in ipairs(keys) do
  local record = records and (records[i] or '') or get_result_prefix(key)
  local second = parse_result(record)
  if second then freed[second] = (freed[second] or 0) + (records and #record or call('STRLEN', key)) + OVERHEAD end
end
call('DEL', unpack(keys))
for second, size in pairs(freed) do count_result_bytes(second, -size) end
return 0
