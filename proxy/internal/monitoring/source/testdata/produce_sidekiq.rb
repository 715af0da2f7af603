# Leaves ten waiting jobs in the queue "mail", beside a scheduled one. Sidekiq reads REDIS_URL.
require "sidekiq"
require "sidekiq/api"

job = { "class" => "Work", "queue" => "mail", "args" => [] }
Sidekiq::Client.push(job)
Sidekiq::Client.push_bulk(job.merge("args" => Array.new(9) { [] }))
Sidekiq::Client.push(job.merge("at" => Time.now.to_f + 3600))
size = Sidekiq::Queue.new("mail").size
raise "queue size is #{size}, expected 10" unless size == 10

Sidekiq::Client.push(job.merge("queue" => "emptied"))
Sidekiq::Queue.new("emptied").each(&:delete)
