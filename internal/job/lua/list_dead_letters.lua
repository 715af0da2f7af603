-- Lists dead letters, newest first. ARGV: offset, count.
-- Returns: for each its id, time of failure, description and the start of its request.
--       It returns fewer than count if the requests are large.

local REQUEST_PREFIX_SIZE = 2048

local response, bytes = {}, 0
local page = call('ZREVRANGE', dead, ARGV[1], ARGV[1] + ARGV[2] - 1, 'WITHSCORES')
for i = 1, #page, 2 do
  local id, n = page[i], #response
  response[n + 1], response[n + 2], response[n + 3] = id, page[i + 1], call('HGET', letters, id) or '{}'
  local request = call('HGET', requests, id) or ''
  response[n + 4], bytes = string.sub(request, 1, REQUEST_PREFIX_SIZE), bytes + #request
  if bytes > MAX_CALL_BYTES then break end
end
return response
