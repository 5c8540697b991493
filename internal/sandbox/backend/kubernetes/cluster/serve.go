// Package cluster is the program kubelink: it finds, makes, enters and removes the pods and claims
// of sandboxes. Package link says how it is called.
package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"sync"
	"syscall"

	"k8s.io/klog/v2"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/backend/kubernetes/link"
	"hermes-supervisor/internal/text/truncate"
)

const controlDescriptor = 3

// Main serves calls until the driver has gone, and returns the exit code.
func Main() int {
	control, err := socketAt(controlDescriptor)
	if err != nil {
		fmt.Fprintln(os.Stderr, "kubelink is started by hermesctl, and is not a command")
		return 2
	}
	klog.SetSlogLogger(slog.New(slog.DiscardHandler)) // Each failure goes to its caller.
	var calls sync.WaitGroup
	defer calls.Wait()
	for {
		messages, stream, err := accept(control)
		if err != nil {
			control.Close() // The driver starts another for its next call.
			return 0
		}
		calls.Go(func() { serve(messages, stream) })
	}
}

func socketAt(fd int) (*net.UnixConn, error) {
	file := os.NewFile(uintptr(fd), "driver")
	defer file.Close()
	conn, err := net.FileConn(file)
	socket, ok := conn.(*net.UnixConn)
	if !ok {
		return nil, errors.Join(err, syscall.ENOTSOCK)
	}
	return socket, nil
}

func accept(control *net.UnixConn) (messages, stream *net.UnixConn, err error) {
	const sockets, descriptorSize = 2, 4
	rights := make([]byte, syscall.CmsgSpace(sockets*descriptorSize))
	_, n, _, _, err := control.ReadMsgUnix(make([]byte, 1), rights)
	if err != nil {
		return nil, nil, err
	}
	parts, err := syscall.ParseSocketControlMessage(rights[:n])
	if err != nil || len(parts) != 1 {
		return nil, nil, io.EOF
	}
	fds, err := syscall.ParseUnixRights(&parts[0])
	if err != nil || len(fds) != sockets {
		return nil, nil, io.EOF
	}
	messages, err = socketAt(fds[0])
	stream, otherErr := socketAt(fds[1])
	return messages, stream, errors.Join(err, otherErr)
}

// call is one request, and the cluster that it is for.
type call struct {
	*client
	link.Request
	stream *net.UnixConn
	report func(sandbox.Event)
	// ended gets why the stream of an OpConnect has ended.
	ended <-chan error
}

func serve(messages, stream *net.UnixConn) {
	defer messages.Close()
	defer stream.Close()
	c, requests := &call{stream: stream}, json.NewDecoder(messages)
	if requests.Decode(&c.Request) != nil {
		return
	}
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	go func() {
		_, _ = io.Copy(io.Discard, messages) // Any end is the caller's.
		cancel()
	}()
	var sending sync.Mutex
	send := func(reply link.Reply, err error) {
		sending.Lock()
		defer sending.Unlock()
		if err != nil {
			// The text is the cluster's, or a sandbox's.
			reply = link.Reply{Err: &sandbox.Error{Code: sandbox.CodeOf(err), Message: truncate.OneLine(truncate.First(err.Error(), maxQuoted))}}
		}
		_ = json.NewEncoder(messages).Encode(reply) // Nobody may be listening any more.
	}
	c.report = func(event sandbox.Event) {
		event.Message = truncate.OneLine(truncate.First(event.Message, maxQuoted))
		send(link.Reply{Event: &event}, nil)
	}
	reply, err := c.answer(ctx)
	if send(reply, err); err == nil && c.ended != nil {
		send(link.Reply{}, <-c.ended)
	}
}

// answer does the call's work, and gives up on it if the cluster stops answering meanwhile.
func (c *call) answer(ctx context.Context) (link.Reply, error) {
	operation := map[link.Op]func(context.Context) (link.Reply, error){
		link.OpPing: c.ping, link.OpConnect: c.connect, link.OpStatus: c.status,
		link.OpList: c.list, link.OpRemove: c.remove, link.OpDiagnose: c.diagnose,
	}[c.Op]
	if operation == nil {
		return link.Reply{}, fmt.Errorf("kubelink does not know the operation %q; restart the gateway after an upgrade", c.Op)
	}
	var err error
	if c.client, err = newClient(c.Kubeconfig, c.Namespace); err != nil {
		return link.Reply{}, err
	}
	type result struct {
		reply link.Reply
		err   error
	}
	results := make(chan result, 2)
	watching, stop := context.WithCancel(ctx)
	defer stop()
	go func() { results <- result{err: c.watch(watching)} }()
	go func() {
		reply, err := operation(ctx)
		results <- result{reply, err}
	}()
	first := <-results
	return first.reply, first.err
}
