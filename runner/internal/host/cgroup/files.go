package cgroup

import (
	"io/fs"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// These helpers avoid package os, which would register each file with Go's poller.

func open(dir, name string, flags int) (int, error) {
	fd, err := unix.Open(dir+"/"+name, flags|unix.O_CLOEXEC, 0)
	if err != nil {
		return -1, &fs.PathError{Op: "open", Path: dir + "/" + name, Err: err}
	}
	return fd, nil
}

func write(dir, name, value string) error {
	fd, err := open(dir, name, unix.O_WRONLY)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	if _, err := unix.Write(fd, []byte(value)); err != nil {
		return &fs.PathError{Op: "write " + strconv.Quote(value) + " to", Path: dir + "/" + name, Err: err}
	}
	return nil
}

// read returns the content of a small file, or "" if it cannot be read.
func read(dir, name string) string {
	fd, err := open(dir, name, unix.O_RDONLY)
	if err != nil {
		return ""
	}
	defer unix.Close(fd)
	var buffer [1024]byte
	n, _ := unix.Read(fd, buffer[:])
	return string(buffer[:max(n, 0)])
}

// readCounter returns the number on the line that starts with key. With an empty key it reads
// a file that holds one number.
func readCounter(dir, name, key string) int64 {
	for line := range strings.Lines(read(dir, name)) {
		if rest, ok := strings.CutPrefix(line, key); ok {
			if value, err := strconv.ParseInt(strings.TrimSpace(rest), 10, 64); err == nil {
				return value
			}
		}
	}
	return 0
}
