//go:build e2e

package agent_test

import (
	"net/http"
	"sync/atomic"
)

// meter counts what an API server does for one agent.
type meter struct {
	next                         http.Handler
	requests, bytes, openWatches atomic.Int64
}

func (m *meter) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	m.requests.Add(1)
	if r.URL.Query().Has("watch") {
		m.openWatches.Add(1)
		defer m.openWatches.Add(-1)
	}
	m.next.ServeHTTP(meteredWriter{w, m}, r)
}

type meteredWriter struct {
	http.ResponseWriter
	meter *meter
}

func (w meteredWriter) Write(p []byte) (int, error) {
	w.meter.bytes.Add(int64(len(p)))
	return w.ResponseWriter.Write(p)
}

func (w meteredWriter) Flush() { w.ResponseWriter.(http.Flusher).Flush() }
