package metrics

import (
	"embed"
	"encoding/json"
	"io"
	"net/http"

	"github.com/prometheus/client_golang/prometheus/promhttp"
)

//go:embed page
var page embed.FS

// Handler serves /metrics, /healthz, /readyz, the status page at / and its
// figures at /status.json. It changes nothing, and answers GET and HEAD only.
// ready says why the proxy should get no traffic, or returns nil; anyone who
// can reach the port sees its error.
func (m *Metrics) Handler(ready func() error) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(m.Registry, promhttp.HandlerOpts{}))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, "ok\n")
	})
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if err := ready(); err != nil {
			http.Error(w, "not ready: "+err.Error(), http.StatusServiceUnavailable)
			return
		}
		_, _ = io.WriteString(w, "ok\n")
	})
	mux.HandleFunc("GET /status.json", func(w http.ResponseWriter, _ *http.Request) {
		status := struct {
			Snapshot
			NotReady string `json:"not_ready,omitempty"`
		}{Snapshot: m.Snapshot()}
		if err := ready(); err != nil {
			status.NotReady = err.Error()
		}
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("Cache-Control", "no-store")
		_ = json.NewEncoder(w).Encode(status)
	})
	mux.Handle("GET /{$}", pageFile("status.html"))
	mux.Handle("GET /status.css", pageFile("status.css"))
	mux.Handle("GET /status.js", pageFile("status.js"))
	return mux
}

func pageFile(name string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", "default-src 'self'; img-src data:")
		http.ServeFileFS(w, r, page, "page/"+name)
	}
}
