package agent

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"regexp"
	"sync"

	"github.com/dayfly-ci/dayfly/hook/mirror"
	"github.com/dayfly-ci/dayfly/hook/step"
)

type server struct {
	steps *step.Supervisor
	quit  func()
	serve func(net.Listener) error

	syncing sync.Mutex
	work    *mirror.Tree
	// pulled is the last answer to a pull, until the hook has stored it.
	pulled mirror.Changes
}

func (s *server) routes() http.Handler {
	mux := http.NewServeMux()
	mux.Handle(pathDescribe, answer(func(context.Context, nothing) (Description, error) {
		release, _ := os.ReadFile("/etc/os-release")
		return Description{Alpine: isAlpine(release)}, nil
	}))
	mux.Handle(pathDoor, answer(s.door))
	mux.Handle(pathHosts, answer(addHosts))
	mux.Handle(pathStart, act(func(_ context.Context, call stepCall) { s.steps.Start(call.ID, call.Command) }))
	mux.Handle(pathStop, act(func(_ context.Context, call stepCall) { s.steps.Stop(call.ID) }))
	mux.HandleFunc(pathRead, s.read)
	mux.HandleFunc(pathPush, s.push)
	mux.HandleFunc(pathPull, s.pull)
	mux.Handle(pathCommit, act(s.commit))
	mux.Handle(pathHold, act(func(ctx context.Context, _ nothing) { <-ctx.Done() }))
	mux.Handle(pathQuit, act(func(context.Context, nothing) { s.quit() }))
	return mux
}

func (s *server) door(_ context.Context, runner netip.Addr) (Door, error) {
	door, listener, err := openDoor(runner)
	if err == nil {
		go func() { _ = s.serve(listener) }() // The exec stream is left.
	}
	return door, err
}

func isAlpine(osRelease []byte) bool {
	return regexp.MustCompile(`(?im)^ID(_LIKE)?=.*alpine`).Match(osRelease)
}

func addHosts(_ context.Context, lines string) (nothing, error) {
	file, err := os.OpenFile("/etc/hosts", os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return false, err
	}
	_, err = file.WriteString(lines)
	return false, errors.Join(err, file.Close())
}

func answer[In, Out any](handle func(context.Context, In) (Out, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var in In
		if refused(w, decode(&in)(body(r))) {
			return
		}
		if out, err := handle(r.Context(), in); !refused(w, err) {
			reply(w, r, encode(out))
		}
	}
}

func act[In any](handle func(context.Context, In)) http.HandlerFunc {
	return answer(func(ctx context.Context, in In) (nothing, error) {
		handle(ctx, in)
		return false, nil
	})
}

func refused(w http.ResponseWriter, err error) bool {
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
	}
	return err != nil
}

func packingOf(r *http.Request) packing {
	if r.TLS != nil {
		return plain
	}
	return compressed
}

func body(r *http.Request) io.Reader { return packingOf(r).unpack(r.Body) }

func reply(w http.ResponseWriter, r *http.Request, write func(io.Writer) error) {
	if packingOf(r).pack(w, write) != nil {
		panic(http.ErrAbortHandler) // Half an answer must not pass for a whole one.
	}
}

func (s *server) read(w http.ResponseWriter, r *http.Request) {
	var call stepCall
	if refused(w, decode(&call)(body(r))) {
		return
	}
	if output, err := s.steps.Read(r.Context(), call.ID, call.Offset); !refused(w, err) {
		reply(w, r, func(w io.Writer) error { return writeOutput(w, output) })
	}
}

func (s *server) push(w http.ResponseWriter, r *http.Request) {
	s.syncing.Lock()
	defer s.syncing.Unlock()
	if !refused(w, s.work.Receive(body(r))) {
		reply(w, r, encode(nothing(false)))
	}
}

func (s *server) pull(w http.ResponseWriter, r *http.Request) {
	var scope mirror.Scope
	if refused(w, decode(&scope)(body(r))) {
		return
	}
	s.syncing.Lock()
	defer s.syncing.Unlock()
	if r.Context().Err() != nil {
		panic(http.ErrAbortHandler) // Its repetition may have been answered already.
	}
	s.pulled = s.work.Scan(scope)
	reply(w, r, func(w io.Writer) error { return s.work.Send(w, s.pulled) })
}

func (s *server) commit(context.Context, nothing) {
	s.syncing.Lock()
	defer s.syncing.Unlock()
	s.work.Commit(s.pulled)
	s.pulled = nil
}
