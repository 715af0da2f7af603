-- Marks results as fetched. ARGV: max_bytes, then ids.

for i = 2, #ARGV do set_fetched(ARGV[i], true) end
local now = get_time()
evict_fetched(ARGV[1] - get_bytes_held(now), now)
return 0
