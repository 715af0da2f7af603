package config

// The metrics that a pool may have.
const (
	PoolActive    = "active"
	PoolMax       = "max"
	PoolCore      = "core"
	PoolLargest   = "largest"
	PoolQueued    = "queued"
	PoolTasks     = "tasks"
	PoolCompleted = "completed"
	PoolPercent   = "percent" // The percentage of max that is active or that queued tasks would occupy.
)

// PoolQueueRemaining is the free capacity of a pool's queue. It determines whether
// the pool can grow, and has no gauge.
const PoolQueueRemaining = "queue_remaining"

// A PoolLayout describes how one source exposes one kind of pool.
type PoolLayout struct {
	Metrics      map[string]string // The source's name for each pool metric.
	Tag          string            // The tag or label that distinguishes a service's pools.
	NamePrefix   string            // By default, only pools whose name has this prefix are considered.
	ExcludedName string            // By default, the pool with this name is ignored.
}

// springScheduler is the executor of Spring's scheduled tasks. It has one thread,
// so it is saturated whenever a task runs.
const springScheduler = "taskScheduler"

// dubboServer is the name prefix of the pools that serve Dubbo calls. Dubbo also
// reports its internal pools, some of which have one thread.
const dubboServer = "DubboServerHandler"

var dubboStatus = PoolLayout{Metrics: map[string]string{
	PoolActive: "active", PoolMax: "max", PoolCore: "core", PoolLargest: "largest", PoolTasks: "task",
}}

// poolLayouts is indexed by kind, then source. The metric names are Micrometer's and Dubbo's.
var poolLayouts = map[string]map[string]PoolLayout{
	"tomcat": {
		"actuator": {Tag: "name", Metrics: map[string]string{PoolActive: "tomcat.threads.busy", PoolMax: "tomcat.threads.config.max"}},
		"prometheus": {Tag: "name", Metrics: map[string]string{
			PoolActive: "tomcat_threads_busy_threads", PoolMax: "tomcat_threads_config_max_threads",
		}},
		"jolokia": {Metrics: map[string]string{PoolActive: "currentThreadsBusy", PoolMax: "maxThreads", PoolCore: "minSpareThreads"}},
	},
	"jetty": {
		"actuator": {Metrics: map[string]string{
			PoolActive: "jetty.threads.busy", PoolMax: "jetty.threads.config.max",
			PoolCore: "jetty.threads.config.min", PoolQueued: "jetty.threads.jobs",
		}},
		"prometheus": {Metrics: map[string]string{
			PoolActive: "jetty_threads_busy", PoolMax: "jetty_threads_config_max",
			PoolCore: "jetty_threads_config_min", PoolQueued: "jetty_threads_jobs",
		}},
	},
	"executor": {
		"actuator": {Tag: "name", ExcludedName: springScheduler, Metrics: map[string]string{
			PoolActive: "executor.active", PoolMax: "executor.pool.max", PoolCore: "executor.pool.core",
			PoolQueued: "executor.queued", PoolCompleted: "executor.completed", PoolQueueRemaining: "executor.queue.remaining",
		}},
		"prometheus": {Tag: "name", ExcludedName: springScheduler, Metrics: map[string]string{
			PoolActive: "executor_active_threads", PoolMax: "executor_pool_max_threads", PoolCore: "executor_pool_core_threads",
			PoolQueued: "executor_queued_tasks", PoolCompleted: "executor_completed_tasks_total",
			PoolQueueRemaining: "executor_queue_remaining_tasks",
		}},
	},
	"hikari": {
		"actuator": {Tag: "pool", Metrics: map[string]string{
			PoolActive: "hikaricp.connections.active", PoolMax: "hikaricp.connections.max",
			PoolCore: "hikaricp.connections.min", PoolQueued: "hikaricp.connections.pending",
		}},
		"prometheus": {Tag: "pool", Metrics: map[string]string{
			PoolActive: "hikaricp_connections_active", PoolMax: "hikaricp_connections_max",
			PoolCore: "hikaricp_connections_min", PoolQueued: "hikaricp_connections_pending",
		}},
	},
	"dubbo": {
		"actuator": {Tag: "thread.pool.name", NamePrefix: dubboServer, Metrics: map[string]string{
			PoolActive: "dubbo.thread.pool.active.size", PoolMax: "dubbo.thread.pool.max.size", PoolCore: "dubbo.thread.pool.core.size",
			PoolLargest: "dubbo.thread.pool.largest.size", PoolQueued: "dubbo.thread.pool.queue.size",
		}},
		"prometheus": {Tag: "thread_pool_name", NamePrefix: dubboServer, Metrics: map[string]string{
			PoolActive: "dubbo_thread_pool_active_size", PoolMax: "dubbo_thread_pool_max_size", PoolCore: "dubbo_thread_pool_core_size",
			PoolLargest: "dubbo_thread_pool_largest_size", PoolQueued: "dubbo_thread_pool_queue_size",
		}},
		"status":  dubboStatus,
		"console": dubboStatus,
	},
}
