package lifecycle

import (
	"context"
	"reflect"
)

// Hooks are the lifecycle callbacks of a component, in the order in which they are
// called. Each may be nil. They live as long as the component, so they should not
// capture the generation that created it.
type Hooks struct {
	// Bind acquires a resource, such as a port, just before the swap. An error aborts the swap.
	Bind func() error
	// Start is called after the swap. Later components start only when it has returned.
	Start func()
	// Run has its own goroutine. Its context is cancelled when the component is removed.
	// It is called only after Run of the component that it replaces has returned.
	Run func(context.Context)
	// Drain finishes in-flight work at shutdown, until its context is done. All
	// components are still running then.
	Drain func(context.Context)
	// Close is called last, also if the component never started. Requests of an older
	// generation may still use the component afterwards, and must be able to finish.
	Close func() error
}

// A component is an object that outlives reloads while its key and identity are unchanged.
type component struct {
	key      componentKey
	identity any
	value    any
	hooks    Hooks

	cancelRun context.CancelFunc // Nil until hooks.Run has been started.
	runDone   chan struct{}
}

type componentKey struct {
	valueType reflect.Type
	name      string
}

// GetOrCreate returns the generation's component of type T with the given name. It
// retains the previous generation's if identity is deeply equal, and otherwise calls
// create, which must not bind, dial or start anything. An identity is plain data: use
// PointerID for a component that this one holds.
func (g *Generation) GetOrCreate[T any](name string, identity any, create func() T) T {
	return g.GetOrCreateWithHooks(name, identity, func() (T, Hooks) { return create(), Hooks{} })
}

// GetOrCreateWithHooks is GetOrCreate for a component that has lifecycle hooks.
func (g *Generation) GetOrCreateWithHooks[T any](name string, identity any, create func() (T, Hooks)) T {
	key := componentKey{reflect.TypeFor[T](), name}
	c := g.components[key]
	if c == nil {
		c = g.findPrevious(key, identity)
		if c == nil {
			value, hooks := create()
			c = &component{key: key, identity: identity, value: value, hooks: hooks}
		}
		g.components[key] = c
		g.ordered = append(g.ordered, c)
	}
	value, _ := c.value.(T) // A nil interface gives the zero T.
	return value
}

// GetOrCreateRenamed is GetOrCreate for a component that the previous generation may
// have had under previousName.
func (g *Generation) GetOrCreateRenamed[T any](name, previousName string, identity any, create func() T) T {
	return g.GetOrCreate(name, identity, func() T {
		if c := g.findPrevious(componentKey{reflect.TypeFor[T](), previousName}, identity); c != nil {
			return c.value.(T)
		}
		return create()
	})
}

// List returns the components of type T that have been requested so far, in that order.
func (g *Generation) List[T any]() (values []T) {
	for _, c := range g.ordered {
		if c.key.valueType == reflect.TypeFor[T]() {
			values = append(values, c.value.(T))
		}
	}
	return values
}

// IsRetained reports whether the named component of type T comes from the previous
// generation. It is valid until Activate returns.
func (g *Generation) IsRetained[T any](name string) bool {
	key := componentKey{reflect.TypeFor[T](), name}
	return g.components[key] != nil && g.components[key] == g.previous.components[key]
}

// PointerID returns a value that identifies pointer in an identity, so that the
// comparison does not read an object that is in use.
func PointerID(pointer any) uintptr { return reflect.ValueOf(pointer).Pointer() }

func (g *Generation) findPrevious(key componentKey, identity any) *component {
	if c := g.previous.components[key]; c != nil && reflect.DeepEqual(c.identity, identity) {
		return c
	}
	return nil
}

// start calls the Start and Run hooks. replaced is the previous generation's
// component with the same key, or nil.
func (c *component) start(replaced *component) {
	if c.hooks.Start != nil {
		c.hooks.Start()
	}
	if c.hooks.Run == nil {
		return
	}
	var ctx context.Context
	ctx, c.cancelRun = context.WithCancel(context.Background())
	c.runDone = make(chan struct{})
	go func() {
		defer close(c.runDone)
		replaced.waitForRun()
		c.hooks.Run(ctx)
	}()
}

func (c *component) cancel() {
	if c.cancelRun != nil {
		c.cancelRun()
	}
}

func (c *component) waitForRun() {
	if c != nil && c.runDone != nil {
		<-c.runDone
	}
}

// close cancels the Run hook, waits for it to return, and calls the Close hook.
func (c *component) close() error {
	c.cancel()
	c.waitForRun()
	if c.hooks.Close == nil {
		return nil
	}
	return c.hooks.Close()
}
