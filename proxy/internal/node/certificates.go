package node

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"slices"

	"github.com/tidegate/tidegate/internal/tlsfile"
	"github.com/tidegate/tidegate/proxy/internal/cluster/store"
	"github.com/tidegate/tidegate/proxy/internal/config"
	"github.com/tidegate/tidegate/proxy/internal/dataplane/listener/tlscert"
	"github.com/tidegate/tidegate/proxy/internal/dataplane/listener/tlscert/acmecert"
	"github.com/tidegate/tidegate/proxy/internal/monitoring/event"
	"github.com/tidegate/tidegate/proxy/internal/node/lifecycle"
)

// A certificateSet is the TLS files and ACME certificates of one generation.
type certificateSet struct {
	files         []config.TLSFile
	acmeByHost    map[string][]*acmecert.Certificate
	serverConfigs map[int]*tls.Config // By listener index, for TLS listeners.
}

// buildCertificates loads the listeners' certificates, polls every TLS file of the
// configuration, and exports each expiry time.
func buildCertificates(b *builder, clusterStore store.Store) certificateSet {
	set := certificateSet{b.cfg.ListClientTLSFiles(), map[string][]*acmecert.Certificate{}, map[int]*tls.Config{}}
	collector := tlscert.Collector{}
	for index, cfg := range b.cfg.Listeners {
		if !cfg.IsTLS() {
			continue
		}
		var files []*tlsfile.File
		for _, file := range readListenerCertificates(b, index) {
			set.files = append(set.files, file)
			files = append(files, getFileMonitor(b, file.Snapshot).File)
		}
		managed := map[string]tlscert.Managed{}
		for host, certificate := range buildACMECertificates(b, cfg, clusterStore) {
			managed[host] = certificate
			set.acmeByHost[host] = append(set.acmeByHost[host], certificate)
			collector[host] = append(collector[host], certificate)
		}
		set.serverConfigs[index] = tlscert.NewServerConfig(files, managed)
	}
	pollTLSFiles(b, set.files, collector)
	b.metrics.MustRegister(collector)
	return set
}

func readListenerCertificates(b *builder, listenerIndex int) (files []config.TLSFile) {
	for i, pair := range b.cfg.Listeners[listenerIndex].Certificates {
		key := fmt.Sprintf("listener[%d].certificate[%d]", listenerIndex+1, i+1)
		snapshot, err := tlsfile.ReadKeyPair(string(pair.Cert), string(pair.Key))
		if err != nil {
			b.addError(key, err)
			continue
		}
		files = append(files, config.TLSFile{Key: key, Snapshot: snapshot})
	}
	return files
}

// pollTLSFiles follows the rotation of files, and adds each distinct file to collector.
func pollTLSFiles(b *builder, files []config.TLSFile, collector tlscert.Collector) {
	var monitors []*tlscert.FileMonitor
	for _, file := range files {
		if monitor := getFileMonitor(b, file.Snapshot); !slices.Contains(monitors, monitor) {
			monitors = append(monitors, monitor)
			collector[file.Path] = append(collector[file.Path], monitor)
		}
	}
	if len(monitors) == 0 {
		return
	}
	pollAll := func() {
		for _, monitor := range monitors {
			monitor.Poll()
		}
	}
	b.OnSwap(lifecycle.PhasePublish, pollAll)
	b.AddPeriodicTask(tlsfile.PollInterval, pollAll)
}

func getFileMonitor(b *builder, snapshot tlsfile.Snapshot) *tlscert.FileMonitor {
	name := fmt.Sprintf("%q %q", snapshot.Path, snapshot.KeyPath)
	return b.GetOrCreate(name, nil, func() *tlscert.FileMonitor { return tlscert.NewFileMonitor(snapshot, b.journal) })
}

// buildACMECertificates returns a listener's ACME certificates by host.
func buildACMECertificates(b *builder, cfg *config.Listener, clusterStore store.Store) map[string]*acmecert.Certificate {
	if cfg.ACME == nil {
		return nil
	}
	account := buildACMEAccount(b, cfg, buildACMESharedStore(b, cfg, clusterStore))
	certificates := map[string]*acmecert.Certificate{}
	for _, host := range cfg.ACME.Hosts {
		name, identity := string(cfg.Address)+" "+string(host), lifecycle.PointerID(account)
		certificates[string(host)] = b.GetOrCreateWithHooks(name, identity, func() (*acmecert.Certificate, lifecycle.Hooks) {
			c := acmecert.NewCertificate(string(host), account, b.journal)
			return c, lifecycle.Hooks{Bind: c.Bind, Run: c.Run, Drain: c.Drain}
		})
	}
	return certificates
}

func buildACMEAccount(b *builder, cfg *config.Listener, shared *acmecert.SharedStore) *acmecert.Account {
	settings := *cfg.ACME
	settings.Hosts = nil // A change of hosts retains the account.
	hasHTTPListener := slices.ContainsFunc(b.cfg.Listeners, func(l *config.Listener) bool { return !l.IsTLS() })
	identity := []any{settings, lifecycle.PointerID(shared), hasHTTPListener}
	return b.GetOrCreateWithHooks(string(cfg.Address), identity, func() (*acmecert.Account, lifecycle.Hooks) {
		account := acmecert.NewAccount(acmecert.Options{
			Directory: &settings.Directory.URL, Email: settings.Email, StorageDirectory: string(settings.Storage),
			TLS: settings.NewTLSClient(nil), HasHTTPListener: hasHTTPListener, Shared: shared,
		})
		return account, lifecycle.Hooks{Bind: account.Bind, Close: account.Close}
	})
}

// buildACMESharedStore returns nil without [cluster], or without a secret. Unencrypted keys
// would let any reader of Redis impersonate the hosts, and unauthenticated challenges
// would let any writer, such as a worker, obtain certificates for them.
func buildACMESharedStore(b *builder, cfg *config.Listener, clusterStore store.Store) *acmecert.SharedStore {
	if b.cfg.Cluster == nil {
		return nil
	}
	address, secret := string(cfg.Address), cmp.Or(cfg.ACME.Secret, b.cfg.Admin.Token)
	return b.GetOrCreate(address, []any{lifecycle.PointerID(clusterStore), secret}, func() *acmecert.SharedStore {
		if secret != "" {
			return acmecert.NewSharedStore(clusterStore, string(b.cfg.Cluster.Name), secret.Reveal(), b.log)
		}
		message := "Listener " + address + " shares no ACME certificates or challenges through Redis, since it has no secret " +
			"to encrypt them. To share them, give every node the same secret in [listener.acme]."
		b.OnSwap(lifecycle.PhasePublish, func() {
			b.journal.Record(event.Event{Kind: event.CertificateUnshared, Subject: address, Message: message})
		})
		return nil
	})
}
