package streams

import (
	"crypto/sha256"
	"fmt"
	"io"
	"os"

	"github.com/sbxc/sbxc/runner/internal/streams/stdio"
)

func (s *Streams) openInput() (*os.File, error) {
	source, checked := s.request.Stdin, s.request.Policy.Input != nil
	file, isFile := source.(*os.File)
	relayed := isFile && !checked && stdio.IsPipeEnd(file, os.O_RDONLY)
	direct := isFile && !checked && !relayed && !stdio.MustCopy(file, false) && (!s.request.PipeInputFile || !isRegular(file))
	switch {
	case source == nil:
		return s.childEnd(os.Open(os.DevNull))
	case direct && !s.filtersOutput():
		return file, nil
	case s.request.Terminal:
		return s.interposeTerminal(file)
	case direct:
		// A write to standard input would bypass the checks on output.
		if readOnly := stdio.ReadOnly(file); readOnly == file {
			return file, nil
		} else if readOnly != nil {
			return s.childEnd(readOnly, nil)
		}
	}
	if isFile {
		// The caller may close its file as soon as the process has started.
		duplicate, err := stdio.Duplicate(file)
		if err != nil {
			return nil, err
		}
		source, file, s.closers = duplicate, duplicate, append(s.closers, duplicate)
	}
	from, err := s.interruptible(source)
	if err != nil {
		return nil, err
	}
	if relayed {
		return s.relayInput()
	}
	readEnd, writeEnd, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	s.inputPipe = writeEnd
	if isFile && !checked && isRegular(file) {
		r := &rewinder{file: file, pipe: readEnd}
		s.closers = append(s.closers, r)
		s.copiers = append(s.copiers, func() {
			s.copyInput(r.count(writeEnd, from))
			writeEnd.Close()
		})
		return readEnd, nil
	}
	s.copiers = append(s.copiers, func() {
		if s.copyInput(writeEnd, from) {
			writeEnd.Close()
		}
	})
	return s.childEnd(readEnd, nil)
}

func (s *Streams) relayInput() (*os.File, error) {
	relay, err := stdio.NewRelay(s.input)
	if err != nil {
		return nil, err
	}
	s.closers, s.copiers = append(s.closers, relay), append(s.copiers, relay.Run)
	return relay.Output, nil
}

func (s *Streams) interruptible(source io.Reader) (_ io.Reader, err error) {
	if s.input, err = stdio.NewReader(source); err == nil {
		s.closers = append(s.closers, s.input)
	}
	return s.input, err
}

// copyInput copies standard input to the process, up to input.max_size. It reports whether
// the process may see the end of its input.
func (s *Streams) copyInput(to io.Writer, from io.Reader) (complete bool) {
	in, digest, bounded := s.request.Policy.Input, sha256.New(), from
	limited := in != nil && in.MaxSize != nil
	if limited {
		bounded = io.LimitReader(from, in.MaxSize.Value)
	}
	// An error means that the process did not read all of its input, which it need not.
	_, err := io.Copy(to, io.TeeReader(bounded, digest))
	if !s.request.Terminal && !s.inputChecked {
		s.request.InputHashed(fmt.Sprintf("sha256:%x", digest.Sum(nil)))
	}
	if err != nil || !limited {
		return true
	} else if more, _ := io.ReadFull(from, make([]byte, 1)); more == 0 {
		return true
	}
	// Truncated input must not look complete.
	s.limits.InputTooLong("standard input is longer than " + describeMaxSize(in))
	return false
}
