package workspace

import (
	"os"

	"github.com/sbxc/sbxc/runner/internal/protocol"
	"github.com/sbxc/sbxc/runner/internal/resolve"
	"github.com/sbxc/sbxc/runner/internal/workspace/git/gitsurvey"
)

// GitSurvey is the socket on which the write broker asks what the host's git depends on. Its methods accept nil.
type GitSurvey struct{ socket *os.File }

// ServeGitSurvey returns nil if no broker applies git's rules. The service ends with the sandbox.
func ServeGitSurvey(plan *resolve.Plan) (*GitSurvey, error) {
	if plan.Guards == nil || plan.Guards.Git == nil || !plan.Guards.Broker {
		return nil, nil
	}
	socket, err := gitsurvey.New(plan.Guards.Git.Roots, plan.Tree).Serve()
	if err != nil {
		return nil, err
	}
	return &GitSurvey{socket}, nil
}

// Descriptors returns the socket, for init.
func (g *GitSurvey) Descriptors() protocol.Descriptors {
	if g == nil {
		return nil
	}
	return protocol.Descriptors{{Name: protocol.SurveySocket, FD: int(g.socket.Fd())}}
}

// Close closes the supervisor's copy of init's end.
func (g *GitSurvey) Close() {
	if g != nil {
		g.socket.Close()
	}
}
