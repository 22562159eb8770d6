package main

import (
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"github.com/dayfly-ci/dayfly/config"
	"github.com/dayfly-ci/dayfly/listener"
	"github.com/dayfly-ci/dayfly/metrics"
	"github.com/dayfly-ci/dayfly/notice"
	"github.com/dayfly-ci/dayfly/status"
)

// listenerFlags are those of the commands that act as a release's listener.
type listenerFlags struct {
	values  valuesFlags
	cluster clusterFlags
	logging logFlags
}

func (f *listenerFlags) add(command *cobra.Command) {
	f.values.add(command)
	f.cluster.add(command.Flags())
	f.cluster.complete(command)
	f.logging.add(command.Flags())
}

// options makes no call, so a bad value ends the command before anything is created.
func (f *listenerFlags) options() (listener.Options, error) {
	log := f.logging.logger()
	values, err := f.values.load(&f.cluster, func(warning config.Warning) { log.Warn(warning.String()) })
	if err != nil {
		return listener.Options{}, err
	}
	kube, err := f.cluster.client()
	return listener.Options{Values: values, Kube: kube, Log: log, Board: notice.NewBoard(log), UserAgent: userAgent()}, err
}

func init() {
	var flags listenerFlags
	var address string
	command := &cobra.Command{
		Use:   "run -f values.yaml",
		Short: "Serve a scale set",
		Long:  "Serve a scale set, in a pod or anywhere with a kubeconfig. Stopping touches no runner.",
		Args:  onlyFlags,
		RunE: func(command *cobra.Command, _ []string) error {
			options, err := flags.options()
			if err != nil {
				return err
			}
			var opened atomic.Pointer[listener.Listener]
			if address != "" {
				port, err := net.Listen("tcp", address)
				if err != nil {
					return err
				}
				options.Log.Info("serving health checks", zap.Stringer("address", port.Addr()))
				mux := probes(&opened)
				if options.Values.Metrics.Enabled {
					mux.Handle("GET /metrics", measure(&options, &opened))
				}
				server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second}
				defer func() { _ = server.Close() }()
				go func() { _ = server.Serve(port) }() // it ends only when closed
			}
			l, err := listener.Open(command.Context(), options)
			if err != nil {
				return err
			}
			opened.Store(l)
			l.Run(command.Context())
			return nil
		},
	}
	flags.add(command)
	command.Flags().StringVar(&address, "listen", "", "serve /healthz, /readyz and /metrics on this `address` (default: no port)")
	root.AddCommand(command)
}

// measure makes the listener that is opened with options feed the metrics that it returns.
func measure(options *listener.Options, opened *atomic.Pointer[listener.Listener]) http.Handler {
	m, warnings := metrics.New(options.Values, version, options.Board, func() status.Live { return opened.Load().Live() })
	for _, warning := range warnings {
		options.Log.Warn(warning.String())
	}
	options.OnFact, options.OnAttempt = m.Fact, m.Attempt
	return m.Handler()
}

// probes keep liveness apart from GitHub and Kubernetes, since no restart cures those.
func probes(opened *atomic.Pointer[listener.Listener]) *http.ServeMux {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(http.ResponseWriter, *http.Request) {
		if l := opened.Load(); l != nil {
			l.AwaitLoop()
		}
	})
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if l := opened.Load(); l == nil || !l.Ready() {
			http.Error(w, "not ready; the log says why", http.StatusServiceUnavailable)
		}
	})
	return mux
}
