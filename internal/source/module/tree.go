package module

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/sbxc/sbxc/internal/base/modlock"
	"github.com/sbxc/sbxc/lang"
)

// The limits of one module.
const (
	maxFiles      = 2000
	maxModuleSize = 32 << 20
	// maxTreeEntries counts files of every kind, and directories. A few trees that
	// contain each other many times can list billions.
	maxTreeEntries = 500_000
	maxPathSize    = 512

	smallerRepository = "keep the policies in a repository of their own"
)

// blob is a file that is to be copied.
type blob struct {
	name, id string
	size     int
}

// readTree returns the files of a commit that a policy can read, by path.
func (c *clone) readTree(commit string) (map[string][]byte, error) {
	blobs, err := c.listBlobs(commit)
	if err != nil {
		return nil, err
	}
	var request strings.Builder
	for _, b := range blobs {
		request.WriteString(b.id + "\n")
	}
	cmd := c.command("cat-file", "--batch=")
	cmd.Stdin = strings.NewReader(request.String())
	reply, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("git cat-file: %w", err)
	}
	files := map[string][]byte{}
	for _, b := range blobs {
		// With an empty format, each content lies between two newlines.
		if len(reply) < b.size+2 || reply[0] != '\n' {
			return nil, fmt.Errorf("git did not return %q", b.name)
		}
		files[b.name], reply = slices.Clip(reply[1:1+b.size]), reply[b.size+2:]
	}
	return files, nil
}

func (c *clone) listBlobs(commit string) ([]blob, error) {
	cmd := c.command("ls-tree", "-r", "-t", "-l", "-z", commit)
	listing, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	blobs, err := selectBlobs(listing)
	if err != nil {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		return nil, err
	}
	if err := cmd.Wait(); err != nil {
		return nil, fmt.Errorf("git ls-tree: %w", err)
	}
	return blobs, nil
}

// selectBlobs reads the output of git ls-tree, and stops at the first limit.
func selectBlobs(listing io.Reader) (blobs []blob, err error) {
	reader, total := bufio.NewReaderSize(listing, 64<<10), 0
	for entries := 1; ; entries++ {
		line, err := reader.ReadSlice(0)
		if errors.Is(err, io.EOF) {
			return blobs, nil
		} else if err != nil {
			return nil, fmt.Errorf("cannot list the repository's files: %w", err)
		} else if entries > maxTreeEntries {
			return nil, fmt.Errorf("a module's repository is limited to %d files and directories; %s", maxTreeEntries, smallerRepository)
		}
		header, name, _ := strings.Cut(string(line[:len(line)-1]), "\t")
		// The mode of a regular file starts with 100, unlike that of a link or a submodule.
		if !strings.HasPrefix(header, "100") || !isCopied(name) {
			continue
		}
		fields := strings.Fields(header)
		size, err := strconv.Atoi(fields[len(fields)-1])
		total += size
		switch {
		case err != nil || len(fields) != 4:
			return nil, fmt.Errorf("git did not return %q", name)
		case size > lang.MaxFileSize:
			return nil, fmt.Errorf("a module's files are limited to %d MiB each, and %q is larger; %s", lang.MaxFileSize>>20, name, smallerRepository)
		case len(blobs) == maxFiles || total > maxModuleSize:
			return nil, fmt.Errorf("a module is limited to %d .sbx and .json files, and %d MiB together; %s", maxFiles, maxModuleSize>>20, smallerRepository)
		}
		blobs = append(blobs, blob{name, fields[2], size})
	}
}

// isCopied reports whether a path belongs in a copy. Git itself does not stop a tree from
// containing names such as .. and .git.
func isCopied(name string) bool {
	if extension := path.Ext(name); extension != lang.Extension && extension != ".json" {
		return false
	}
	if !fs.ValidPath(name) || len(name) > maxPathSize || strings.ContainsFunc(name, func(r rune) bool { return r == '\\' || !unicode.IsGraphic(r) }) {
		return false
	}
	return !slices.ContainsFunc(strings.Split(strings.ToLower(name), "/"), func(part string) bool {
		return part == ".git" || part == "node_modules" || part == modlock.DataDir || part == modlock.SumsName
	})
}
