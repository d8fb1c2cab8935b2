//go:build linux

package serve

import (
	"context"
	"encoding/json"
	"net/http"
	"strconv"
	"sync"

	"github.com/sbxc/sbxc/internal/serve/connect"
	"github.com/sbxc/sbxc/internal/serve/replicas"
)

// missingHeader names each replica that may have sandboxes which a listing lacks.
const missingHeader = "Sbxc-Missing-Replicas"

// listing is a page of sandboxes. more is set if others follow it.
type listing struct {
	sandboxes []sandboxInfo
	more      bool
}

// listPeers asks every other replica for the page that the call asks for, and joins the answers in no order.
// A replica that does not answer is left out, so that its failure does not reach the other replicas' clients.
func (s *server) listPeers(c *call) (all listing, err error) {
	if s.replicas == nil || c.isForwarded() {
		return all, nil
	}
	ctx, cancel := context.WithTimeout(c.Context(), listTimeout)
	defer cancel()
	peers := s.replicas.Peers
	pages, failures := make([]listing, len(peers)), make([]error, len(peers))
	var asking sync.WaitGroup
	for i, peer := range peers {
		asking.Go(func() { pages[i], failures[i] = listPeer(ctx, peer, c.Request) })
	}
	asking.Wait()
	for i, failure := range failures {
		switch {
		case failure == nil:
			all.sandboxes, all.more = append(all.sandboxes, pages[i].sandboxes...), all.more || pages[i].more
		case replicas.IsAbsent(failure):
			// The list of replicas may have room for more than are running.
			continue
		case connect.ErrorOf(failure).Code == connect.ResourceExhausted:
			return all, failure
		default:
			c.Header().Add(missingHeader, strconv.Itoa(peers[i].Ordinal))
		}
		peers[i].Record(failure)
	}
	return all, nil
}

func listPeer(ctx context.Context, peer *replicas.Peer, original *http.Request) (page listing, err error) {
	request := &http.Request{Method: http.MethodGet, URL: original.URL, Header: http.Header{apiKeyHeader: {tenantToken(original)}}}
	response, err := peer.RoundTrip(request.WithContext(ctx))
	if err != nil {
		return page, err
	}
	defer response.Body.Close()
	switch response.StatusCode {
	case http.StatusOK:
		page.more = response.Header.Get(nextTokenHeader) != ""
		err = json.NewDecoder(response.Body).Decode(&page.sandboxes)
		return page, err
	case http.StatusTooManyRequests:
		return page, connect.Errorf(connect.ResourceExhausted, "the tenant has too many requests and streams open on replica %d; close one first", peer.Ordinal)
	}
	return page, connect.Errorf(connect.Unavailable, "replica %d has answered %s", peer.Ordinal, response.Status)
}
