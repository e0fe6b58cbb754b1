package transport

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"
)

// reloadInterval is how often certificates are read with no handshake to ask for them.
const reloadInterval = time.Minute

// Reloader reports the TLS files of a process that can no longer be loaded. A link may have no
// handshake until its certificate expires, which is too late to find out, so it also reads them itself.
type Reloader struct {
	log      *zap.Logger
	failures prometheus.Counter

	mu sync.Mutex
	// faults holds the last error of each link's files, or nothing while they are good.
	faults map[Security]string
	links  []*reloading
}

// NewReloader returns a Reloader for the [Security] of every link, and registers its series.
func NewReloader(log *zap.Logger, metrics prometheus.Registerer) *Reloader {
	r := &Reloader{log: log, faults: map[Security]string{}, failures: prometheus.NewCounter(prometheus.CounterOpts{
		Name: "plimsoll_tls_reload_failures_total",
		Help: "Times that TLS files could not be loaded again, so the last good ones stayed in use.",
	})}
	metrics.MustRegister(r.failures)
	return r
}

// Run reads the files now and then until ctx ends, and then returns nil.
func (r *Reloader) Run(ctx context.Context) error {
	ticker := time.NewTicker(reloadInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		}
		r.mu.Lock()
		links := slices.Clone(r.links)
		r.mu.Unlock()
		for _, link := range links {
			link.reload()
		}
	}
}

func (r *Reloader) add(link *reloading) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.links = append(r.links, link)
}

// report counts every failure, and logs only a change.
func (r *Reloader) report(files Security, err error) {
	fault := ""
	if err != nil {
		fault = err.Error()
		r.failures.Inc()
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	switch certificate := zap.String("certificate", files.CertFile); {
	case fault == r.faults[files]:
	case err != nil:
		r.log.Warn("cannot reload the TLS files; going on with the last good ones", certificate, zap.Error(err))
	default:
		r.log.Info("reloaded the TLS files", certificate)
	}
	r.faults[files] = fault
}

type reloaderKey struct{}

// WithReloader carries a plugin's Reloader to its backend, for the links that it opens itself.
func WithReloader(ctx context.Context, r *Reloader) context.Context {
	return context.WithValue(ctx, reloaderKey{}, r)
}

// ReloaderFrom returns the Reloader that ctx carries, or nil.
func ReloaderFrom(ctx context.Context) *Reloader {
	r, _ := ctx.Value(reloaderKey{}).(*Reloader)
	return r
}
