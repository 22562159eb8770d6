package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"golang.org/x/term"
	"k8s.io/klog/v2"

	"github.com/dayfly-ci/dayfly/notice"
	"github.com/dayfly-ci/dayfly/status"
)

type statusCommand struct {
	cluster         clusterFlags
	output          outputFormat
	all, watch, web bool
	listen          string

	// nothing says that no scale set was found, and where.
	nothing string
}

func init() {
	var c statusCommand
	command := &cobra.Command{
		Use:   "status [RELEASE]",
		Short: "Say why jobs wait, and show each scale set's runners",
		Long: `Say why jobs wait, and show each scale set's listener, jobs, runners and recent failures.
It only reads from Kubernetes, so it also answers while the listener is down.`,
		Example:           "  dayfly status -n ci\n  dayfly status -A --watch\n  dayfly status -n ci --web",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: c.completeRelease,
		RunE: func(command *cobra.Command, args []string) error {
			if command.Flags().Changed("listen") && !c.web {
				return misuse(command, errors.New("--listen needs --web"))
			}
			return c.run(command.Context(), strings.Join(args, ""))
		},
	}
	flags := command.Flags()
	c.cluster.add(flags)
	c.cluster.complete(command)
	c.output.add(command)
	flags.BoolVarP(&c.all, "all-namespaces", "A", false, "show the scale sets of all namespaces")
	flags.BoolVarP(&c.watch, "watch", "w", false, "keep showing changes")
	flags.BoolVar(&c.web, "web", false, "serve a page with a timeline")
	flags.StringVar(&c.listen, "listen", "127.0.0.1:0", "loopback `address` of the page; port 0 picks a free one")
	command.MarkFlagsMutuallyExclusive("web", "watch")
	command.MarkFlagsMutuallyExclusive("web", "output")
	root.AddCommand(command)
}

func (c *statusCommand) reader(release string) (*status.Reader, error) {
	klog.SetLogger(logr.Discard())
	config, err := c.cluster.restConfig()
	if err != nil {
		return nil, err
	}
	config.DisableCompression = false // the user may be far from the cluster
	namespace := ""
	if c.nothing = "no scale set found in any namespace"; !c.all {
		if namespace, err = c.cluster.namespace(); err != nil {
			return nil, err
		}
		c.nothing = "no scale set found in namespace " + namespace + "; -A looks in all"
	}
	if release != "" {
		c.nothing = "release " + release + ": " + c.nothing
	}
	return status.NewReader(config, namespace, release)
}

func (c *statusCommand) run(ctx context.Context, release string) error {
	reader, err := c.reader(release)
	if err != nil {
		return err
	}
	done := whileWaiting("Reading the cluster")
	overview, err := reader.Read(ctx)
	done()
	switch {
	case err != nil:
		return fmt.Errorf("cannot read the cluster: %w", err)
	case c.web:
		return c.serve(ctx, reader)
	case c.watch:
		return reader.Follow(ctx, c.watcher())
	case len(overview.ScaleSets) == 0 && release != "":
		return errors.New(c.nothing)
	case c.output != "":
		return writeData(os.Stdout, c.output, overview)
	case len(overview.ScaleSets) == 0:
		fmt.Fprintln(os.Stderr, c.nothing)
	}
	return overview.WriteText(os.Stdout, status.TextStyle{Colour: wantsColour()})
}

func (c *statusCommand) serve(ctx context.Context, reader *status.Reader) error {
	port, err := status.ListenLoopback(c.listen)
	if err != nil {
		return fmt.Errorf("--listen: %w", err)
	}
	fmt.Printf("The status page is at http://%s/\n", port.Addr())
	return reader.Serve(ctx, port)
}

// watcher redraws a terminal, and elsewhere appends each reading that differs from the last.
func (c *statusCommand) watcher() func(status.Overview, error) error {
	if c.output == "" && isTerminal(os.Stdout) {
		return c.redraw
	}
	var previous string
	return func(overview status.Overview, failure error) error {
		state := overview.Fingerprint() + fmt.Sprint(failure)
		if state == previous {
			return nil
		}
		previous = state
		switch {
		case failure != nil:
			fmt.Fprintln(os.Stderr, unreadable(failure))
			return nil
		case c.output != "":
			return writeData(os.Stdout, c.output, overview)
		case len(overview.ScaleSets) == 0:
			fmt.Fprintln(os.Stderr, c.nothing)
			return nil
		}
		fmt.Printf("--- %s\n", overview.At.Format(time.RFC3339))
		return overview.WriteText(os.Stdout, status.TextStyle{})
	}
}

func (c *statusCommand) redraw(overview status.Overview, failure error) error {
	const home, clearLine, clearRest = "\x1b[H", "\x1b[K", "\x1b[J"
	width, height, err := term.GetSize(int(os.Stdout.Fd()))
	if err != nil || width == 0 || height == 0 {
		width, height = 80, 24
	}
	var text bytes.Buffer
	switch {
	case failure != nil:
		text.WriteString(unreadable(failure) + "\n")
	case len(overview.ScaleSets) == 0:
		text.WriteString(c.nothing + "\n")
	default:
		rows := max(3, (height/len(overview.ScaleSets)-14)/2)
		_ = overview.WriteText(&text, status.TextStyle{Colour: wantsColour(), Rows: rows}) // a buffer does not fail
	}
	screen := home
	for line := range strings.Lines(text.String()) {
		// Bytes bound a line's columns, so the answer at the top never scrolls away.
		if height -= 1 + len(line)/width; height < 1 {
			break
		}
		screen += strings.TrimSuffix(line, "\n") + clearLine + "\n"
	}
	_, err = os.Stdout.WriteString(screen + clearRest)
	return err
}

func unreadable(failure error) string {
	return "Cannot read the cluster, trying again: " + notice.Plain(failure.Error(), 600)
}

func (c *statusCommand) completeRelease(command *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
	var releases []string
	if reader, err := c.reader(""); err == nil && len(args) == 0 {
		ctx, cancel := context.WithTimeout(command.Context(), completionTimeout)
		defer cancel()
		overview, _ := reader.Read(ctx) // no answer, no suggestions
		for _, set := range overview.ScaleSets {
			releases = append(releases, set.Release)
		}
	}
	return releases, cobra.ShellCompDirectiveNoFileComp
}
