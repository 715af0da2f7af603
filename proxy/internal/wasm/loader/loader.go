// Package loader turns the settings of a plugin gate into a host.Spec: it reads the
// module, detects its ABI, and rebuilds the versions that were stored for rollback.
package loader

import (
	"errors"
	"log/slog"

	"github.com/tidegate/tidegate/plugins/bundle"
	"github.com/tidegate/tidegate/proxy/internal/admission/gate/ratelimit"
	"github.com/tidegate/tidegate/proxy/internal/config"
	"github.com/tidegate/tidegate/proxy/internal/config/decode"
	"github.com/tidegate/tidegate/proxy/internal/dataplane/exchange"
	"github.com/tidegate/tidegate/proxy/internal/monitoring/gauge"
	"github.com/tidegate/tidegate/proxy/internal/platform/filewatch"
	"github.com/tidegate/tidegate/proxy/internal/wasm/abi/httpwasm"
	"github.com/tidegate/tidegate/proxy/internal/wasm/abi/native"
	"github.com/tidegate/tidegate/proxy/internal/wasm/abi/proxywasm"
	"github.com/tidegate/tidegate/proxy/internal/wasm/host"
)

// A Loader loads the plugins of one configuration. It reads each file once, and holds
// the file's content, so it should be short-lived.
type Loader struct {
	Config      *config.Config
	Log         *slog.Logger
	Files       filewatch.Snapshot // Receives each module file before it is read.
	Images      Images             // The images that Config names.
	GetEngine   func() *host.Engine
	GetGauge    func(name string) *gauge.Gauge
	GetUpstream func(name string) exchange.Handler
	GetState    func(gateName string, gaugeNames []string) *native.State
	GetQuotas   func(gateName string) *ratelimit.Buckets

	moduleFiles map[moduleKey]moduleFile
}

type moduleKey struct {
	path   decode.PathOrImage
	digest config.Digest
}

type moduleFile struct {
	module *host.Module
	code   []byte // Nil for a bundled policy.
	err    error
}

// LoadSpec returns the spec of the named gate and its module's code, which is nil for a
// bundled policy.
func (l *Loader) LoadSpec(gateName string) (spec host.Spec, code []byte, err error) {
	cfg := l.Config.Gates[gateName].Plugin
	file := l.loadModule(cfg)
	if file.err != nil {
		return host.Spec{}, nil, file.err
	}
	spec, err = l.NewSpec(gateName, cfg, file.module, l.Config.Text)
	return spec, file.code, err
}

func (l *Loader) loadModule(cfg config.Plugin) (file moduleFile) {
	if cfg.Bundled != "" {
		file.module, file.err = l.GetEngine().LoadPacked(bundle.Module, bundle.Digest)
		return file
	}
	if cfg.Wasm.IsImage() {
		return l.loadImage(cfg)
	}
	key := moduleKey{cfg.Wasm, cfg.SHA256}
	if cached, ok := l.moduleFiles[key]; ok {
		return cached
	}
	l.Files.Add(string(cfg.Wasm))
	file.code, file.err = host.ReadFile(string(cfg.Wasm), cfg.SHA256)
	if file.err == nil {
		file.module, file.err = l.GetEngine().Load(file.code)
	}
	if l.moduleFiles == nil {
		l.moduleFiles = map[moduleKey]moduleFile{}
	}
	l.moduleFiles[key] = file
	return file
}

// NewSpec selects the ABI of module. document is the text of the configuration that contains cfg.
func (l *Loader) NewSpec(gateName string, cfg config.Plugin, module *host.Module, document string) (host.Spec, error) {
	spec := host.Spec{Plugin: cfg, Module: module, Document: document, WatchedGauges: l.getGauges(cfg.Gauges)}
	published := l.getGauges(cfg.Publishes)
	var err error
	spec.ABI, err = DetectABI(module)
	switch spec.ABI {
	case native.ABI:
		spec.Load = native.NewLoader(native.Options{
			State: l.GetState(gateName, cfg.Gauges), Quotas: l.GetQuotas(gateName), Published: published,
		})
	case HTTPWasm:
		spec.Load = httpwasm.Load
	case ProxyWasm:
		upstreams := map[string]exchange.Handler{}
		for _, name := range cfg.Upstreams {
			upstreams[name] = l.GetUpstream(name)
		}
		spec.Load = func(env *host.Env) (host.Program, error) { return proxywasm.Load(env, upstreams) }
	}
	return spec, err
}

// The display names of the ABIs besides native.ABI.
const (
	HTTPWasm  = "http-wasm"
	ProxyWasm = "proxy-wasm"
)

// DetectABI returns the display name of the ABI whose functions module exports.
func DetectABI(module *host.Module) (string, error) {
	switch {
	case native.MatchesABI(module):
		return native.ABI, nil
	case httpwasm.MatchesABI(module):
		return HTTPWasm, nil
	case proxywasm.MatchesABI(module):
		return ProxyWasm, nil
	}
	return "", errors.New("the module is not a plugin: expected the exports of Tidegate's ABI 1, http-wasm or Proxy-Wasm 0.2")
}

func (l *Loader) getGauges(names []string) (gauges []*gauge.Gauge) {
	for _, name := range names {
		gauges = append(gauges, l.GetGauge(name))
	}
	return gauges
}
