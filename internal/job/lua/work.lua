-- Everything that a worker does, in one call: it reports outcomes, renews its claims,
-- takes over those of dead workers and claims new jobs.
--
-- ARGV: lane, worker, settings to use if none are stored, how many jobs to claim,
--       the entry that its blocking read returned or '', the maintenance ('', 'tend' to
--       renew claims, 'leave' to deregister), the entries that it holds (for 'tend'), then
--       for each outcome its kind, entry, id, delay, and the response or the error.
-- Returns: settings, the delay until a retry is due or -1, 1 if unfetched results fill
--       the queue, then for each job entry, id, attempt, request.

local claim_count, pending_entry, maintenance = tonumber(ARGV[4]), ARGV[5], ARGV[6]
local workers, swept = prefix .. 'workers:' .. lane, prefix .. 'swept:' .. lane
-- Blocking reads claim under this name, until a script starts the attempt.
local READER = 'bell'
-- The maximum number of claims or workers that one call cleans up.
local MAX_CLEANUP_COUNT = 500
-- The minimum time between two searches for expired claims, in milliseconds.
local SWEEP_INTERVAL = 100

local function holds_claim(consumer, entry)
  return #call('XPENDING', stream, GROUP, entry, entry, 1, consumer) > 0
end

local function get_job_id(entry)
  local found = call('XRANGE', stream, entry, entry)[1]
  return found and found[2][2] or ''
end

local function apply_outcomes()
  local entries, ids, responses = {}, {}, {}
  for i = 8, #ARGV, 5 do
    local kind, entry, id, delay, text = ARGV[i], ARGV[i + 1], ARGV[i + 2], ARGV[i + 3], ARGV[i + 4]
    if kind == 'complete' then
      local n = #ids + 1
      entries[n], ids[n], responses[n] = entry, id, text
    elseif holds_claim(worker, entry) then -- A failure counts only if the worker still holds the claim.
      if kind == 'postpone' then
        postpone_job(entry, id, delay)
      elseif kind == 'fail' then
        fail_attempt(entry, id, delay, text)
      else
        dead_letter_job(entry, id, text)
      end
    end
  end
  if #ids > 0 then complete_jobs(entries, ids, responses) end
end

-- Renews the worker's claims. A claim that the worker does not list was in a reply that
-- was lost, so its job was never delivered.
local function renew_claims()
  local held, n = {}, 0
  for entry in string.gmatch(ARGV[7], '%S+') do held[entry], n = true, n + 1 end
  for _, claim in ipairs(call('XPENDING', stream, GROUP, '-', '+', n + MAX_CLEANUP_COUNT, worker)) do
    local entry, idle = claim[1], claim[3]
    if not held[entry] then
      postpone_job(entry, get_job_id(entry), 0)
    elseif idle > settings.claim_timeout / 4 then
      call('XCLAIM', stream, GROUP, worker, 0, entry, 'JUSTID')
    end
  end
end

-- Suspends takeovers for claim_timeout if no worker has renewed for half of it.
-- Redis may have been unavailable, and live workers need time to reconnect.
local function detect_outage()
  local was_active = call('SET', prefix .. 'active:' .. lane, 1, 'PX', math.ceil(settings.claim_timeout / 2), 'GET')
  if not was_active then call('SET', swept, 1, 'PX', settings.claim_timeout) end
end

-- Reports whether a deadline, given as milliseconds from now, is still in force.
-- One beyond claim_timeout dates from before that setting was lowered.
local function is_in_force(remaining)
  return remaining > 0 and remaining <= settings.claim_timeout
end

-- Fails the expired claims of dead workers. The search reads every claim, so it runs at most once per interval.
local function take_over_claims()
  if is_in_force(call('PTTL', swept)) then return end
  local expired = call('XPENDING', stream, GROUP, 'IDLE', settings.claim_timeout, '-', '+', MAX_CLEANUP_COUNT)
  if #expired < MAX_CLEANUP_COUNT then call('SET', swept, 1, 'PX', SWEEP_INTERVAL) end
  for _, claim in ipairs(expired) do
    if claim[2] == READER then
      release_claim(claim[1], 0)
    elseif not is_in_force((call('ZSCORE', workers, claim[2]) or 0) - now) then
      fail_attempt(claim[1], get_job_id(claim[1]), 0, 'its worker stopped responding')
    end
  end
end

-- Removes expired workers once they hold no claim: deleting a consumer
-- discards its claims.
local function prune_workers()
  for _, name in ipairs(call('ZRANGEBYSCORE', workers, '-inf', now, 'LIMIT', 0, MAX_CLEANUP_COUNT)) do
    if #call('XPENDING', stream, GROUP, '-', '+', 1, name) == 0 then
      call('XGROUP', 'DELCONSUMER', stream, GROUP, name)
      call('ZREM', workers, name)
    end
  end
end

-- Reports whether results exceed max_bytes. Small jobs can have large results, so rejecting
-- submissions does not bound them. Jobs then wait until results are fetched or expire.
local function is_full_of_results()
  if not settings.max_bytes then return false end -- No node has stored settings yet.
  return tonumber(call('HGET', totals, 'result_bytes') or 0) > settings.max_bytes + settings.max_result
end

local function claim_entries()
  local entries = claim_count > 0 and call('ZRANGEBYSCORE', retry, '-inf', now, 'LIMIT', 0, claim_count) or {}
  call_batch('ZREM', retry, entries)
  if pending_entry ~= '' and holds_claim(READER, pending_entry) then entries[#entries + 1] = pending_entry else pending_entry = '' end
  local claimed, slot_count = {}, claim_count + (pending_entry ~= '' and 1 or 0)
  if #entries > 0 then
    entries[#entries + 1] = 'FORCE' -- A job that waited for its retry had no claim.
    claimed = call('XCLAIM', stream, GROUP, worker, 0, unpack(entries))
  end
  local new_entries = slot_count > #claimed and call('XREADGROUP', 'GROUP', GROUP, worker, 'COUNT', slot_count - #claimed, 'STREAMS', stream, '>')
  for _, entry in ipairs(new_entries and new_entries[1][2] or {}) do claimed[#claimed + 1] = entry end
  return claimed
end

-- Returns the ids and records of the claimed jobs that fit in one reply. The others are
-- released as due at once, so that the worker calls again.
local function limit_to_reply_size(claimed)
  local ids, bytes = {}, 0
  for i, entry in ipairs(claimed) do ids[i] = entry[2][2] end
  local records = call_batch('HMGET', jobs, ids)
  for i, entry in ipairs(claimed) do
    if bytes > MAX_CALL_BYTES then
      ids[i] = nil
      release_claim(entry[1], 0)
    elseif records[i] then
      bytes = bytes + parse_job(records[i])
    end
  end
  return ids, records
end

local function claim_jobs(response)
  local claimed, counts = claim_entries(), {}
  if #claimed == 0 then return end
  local ids, live = limit_to_reply_size(claimed)
  local attempt_count = call_batch('HMGET', attempts, ids)
  for i, request in ipairs(call_batch('HMGET', requests, ids)) do
    if request and live[i] then
      local attempt, n, c = (attempt_count[i] or 0) + 1, #response, #counts
      response[n + 1], response[n + 2], response[n + 3], response[n + 4] = claimed[i][1], ids[i], attempt, request
      counts[c + 1], counts[c + 2] = ids[i], attempt == 1 and '1' or attempt
    else
      remove_entries({claimed[i][1]}) -- An earlier delivery has completed the job.
    end
  end
  call_batch('HSET', attempts, counts)
end

apply_outcomes()
if maintenance ~= '' then
  call('ZADD', workers, maintenance == 'leave' and 0 or now + settings.claim_timeout, worker)
  renew_claims()
  detect_outage()
  take_over_claims()
  prune_workers()
end
send_replies()

local response = {settings_text, -1, 0}
if claim_count > 0 and is_full_of_results() then
  get_bytes_held(now) -- Subtracts expired results for the next call, in case no node is running.
  claim_count, response[3] = 0, 1
end
claim_jobs(response)
local due = call('ZRANGE', retry, 0, 0, 'WITHSCORES')[2]
if due then response[2] = math.max(due - now, 0) end
return response
