// Package agent is PID 1 of a job's container, and the hook's client for it.
//
// The two speak HTTP/2, which gives them pings with a deadline: over the pod network if that
// lets them, or else through one exec stream. Every call can be repeated, so a broken stream loses nothing.
package agent

import (
	"bufio"
	"encoding/gob"
	"errors"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/dayfly-ci/dayfly/hook/step"
)

// The calls. A runner pod and its job pods have the same binary, so there are no versions.
const (
	pathDescribe = "/describe"
	pathDoor     = "/door"
	pathHosts    = "/hosts"
	pathStart    = "/start"
	pathRead     = "/read"
	pathStop     = "/stop"
	pathPush     = "/push"
	pathPull     = "/pull"
	pathCommit   = "/commit"
	pathHold     = "/hold"
	pathQuit     = "/quit"
)

// Description is what the runner needs to know about a job's image.
type Description struct{ Alpine bool }

type stepCall struct {
	ID      string
	Command step.Command
	Offset  int64
}

// nothing stands for no argument or no result; gob refuses an empty struct.
type nothing bool

// Timing is how quickly either side gives up on a stream that has gone silent.
type Timing struct{ PingAfter, PingTimeout time.Duration }

// DefaultTiming notices a dead stream in 15 s, and keeps any proxy from thinking it idle.
var DefaultTiming = Timing{PingAfter: 5 * time.Second, PingTimeout: 10 * time.Second}

func (t Timing) http2() (*http.Protocols, *http.HTTP2Config) {
	protocols := new(http.Protocols)
	protocols.SetHTTP2(true)
	protocols.SetUnencryptedHTTP2(true)
	return protocols, &http.HTTP2Config{SendPingTimeout: t.PingAfter, PingTimeout: t.PingTimeout, MaxReadFrameSize: 256 << 10}
}

const blockSize = 256 << 10

// packing is how bodies travel.
type packing struct {
	pack   func(w io.Writer, write func(io.Writer) error) error
	unpack func(io.Reader) io.Reader
}

var (
	// compressed is for an exec stream, where each byte passes through the API server, the kubelet and the runtime.
	compressed = packing{compress, decompress}
	// plain is buffered, since HTTP/2 answers each small read or write with a frame.
	plain = packing{gather, func(r io.Reader) io.Reader { return bufio.NewReaderSize(r, blockSize/4) }}
)

var buffers = sync.Pool{New: func() any { return bufio.NewWriterSize(nil, blockSize) }}

func gather(w io.Writer, write func(io.Writer) error) error {
	buffered := buffers.Get().(*bufio.Writer)
	defer buffers.Put(buffered)
	buffered.Reset(w)
	return errors.Join(write(buffered), buffered.Flush())
}

// Only a wrong option can fail either constructor.
var encoders = sync.Pool{New: func() any {
	encoder, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(blockSize), zstd.WithEncoderCRC(false))
	return encoder
}}

func compress(w io.Writer, write func(io.Writer) error) error {
	packed := encoders.Get().(*zstd.Encoder)
	defer encoders.Put(packed)
	packed.Reset(w)
	return errors.Join(write(packed), packed.Close())
}

// Without concurrency a decoder needs no Close.
func decompress(r io.Reader) io.Reader {
	unpacked, _ := zstd.NewReader(r, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(blockSize))
	return unpacked
}

func encode[T any](value T) func(io.Writer) error {
	return func(w io.Writer) error { return gob.NewEncoder(w).Encode(value) }
}

func decode[T any](into *T) func(io.Reader) error {
	return func(r io.Reader) error { return gob.NewDecoder(r).Decode(into) }
}
