package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"

	"github.com/dayfly-ci/dayfly/e2e/rig"
	"github.com/dayfly-ci/dayfly/e2e/tools"
	"github.com/dayfly-ci/dayfly/status"
)

// These are relative to the checkout, which also keeps the socket's path within its limit.
const (
	sandboxDir  = ".cache/sandbox"
	queueSocket = sandboxDir + "/queue.sock"
)

func sandboxCommand() *cobra.Command {
	var valuesFile string
	cmd := &cobra.Command{
		Use:   "sandbox",
		Short: "Keep everything running until Ctrl-C",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			values := []byte("{minRunners: 1, maxRunners: 20}")
			if valuesFile != "" {
				if values, err = os.ReadFile(valuesFile); err != nil {
					return err
				}
			}
			orders, err := claimSandbox()
			if err != nil {
				return err
			}
			defer os.RemoveAll(sandboxDir)
			defer orders.Close()
			return withWorld(cmd.Context(), string(values), func(ctx context.Context, w *world) error { return w.stayOpen(ctx, orders) })
		},
	}
	cmd.Flags().StringVar(&valuesFile, "values", "", "a values `file`; its GitHub URL and credentials give way to the simulator's")
	return cmd
}

// claimSandbox clears what a killed sandbox has left, but not a live one.
func claimSandbox() (net.Listener, error) {
	if live, err := net.Dial("unix", queueSocket); err == nil {
		return nil, errors.Join(errors.New("a sandbox is already running in this checkout"), live.Close())
	}
	if err := errors.Join(os.RemoveAll(sandboxDir), os.MkdirAll(sandboxDir, 0o700)); err != nil {
		return nil, err
	}
	return net.Listen("unix", queueSocket)
}

func (w *world) stayOpen(ctx context.Context, orders net.Listener) error {
	dir, dirErr := filepath.Abs(sandboxDir)
	dayfly, buildErr := rig.Binary()
	kubectl, toolErr := tools.Find("kubectl")
	err := errors.Join(dirErr, buildErr, toolErr, w.writeKubeconfig(filepath.Join(sandboxDir, "kubeconfig")))
	for name, target := range map[string]string{"dayfly": dayfly, "kubectl": kubectl, "values.yaml": w.listener.ValuesFile, "listener.log": w.listener.LogFile} {
		err = errors.Join(err, os.Symlink(target, filepath.Join(sandboxDir, name)))
	}
	if err != nil {
		return err
	}
	page, err := w.servePage(ctx)
	if err != nil {
		return err
	}
	fmt.Printf(`
The sandbox is ready; Ctrl-C ends it. In another terminal, in this folder:

  export KUBECONFIG="%[1]s/kubeconfig" PATH="%[1]s:$PATH"
  make queue JOBS=10 DURATION=20s
  kubectl get pods --watch
  dayfly status
  dayfly doctor -f %[2]s/values.yaml --name %[5]s
  tail -f %[2]s/listener.log

Status page: %[4]s
Metrics:     %[3]s/metrics

`, dir, sandboxDir, w.listener.URL, page, w.Release)
	go w.takeOrders(orders)
	select {
	case <-ctx.Done():
		return nil
	case <-w.listener.Done():
		return fmt.Errorf("the listener has exited; its log:\n%s", w.listener.Log())
	}
}

// servePage serves what dayfly status --web does until ctx ends, and returns its address.
func (w *world) servePage(ctx context.Context) (string, error) {
	klog.SetLogger(logr.Discard()) // its watch would complain when the cluster stops
	reader, err := status.NewReader(w.Cluster.Config, w.Namespace, "")
	if err != nil {
		return "", err
	}
	port, err := status.ListenLoopback("127.0.0.1:0")
	if err != nil {
		return "", err
	}
	go func() { _ = reader.Serve(ctx, port) }() // it ends with ctx
	return fmt.Sprintf("http://%s/", port.Addr()), nil
}

func (w *world) writeKubeconfig(path string) error {
	config, err := clientcmd.LoadFromFile(w.Cluster.Kubeconfig)
	if err != nil {
		return err
	}
	config.Contexts[config.CurrentContext].Namespace = w.Namespace
	return clientcmd.WriteToFile(*config, path)
}
