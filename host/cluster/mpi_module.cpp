// Implements Transport with MPI's point-to-point calls. Collectives would hang on a dead rank.
#include <dlfcn.h>
#include <mpi.h>

#include <deque>
#include <list>
#include <map>
#include <utility>

#include "cluster/transport.hpp"
#include "core/error.hpp"

namespace tessar::cluster {
namespace {

/// A payload is sent as parts, and a part as chunks. The MPI tag says which of these a chunk ends.
enum Tag : std::uint8_t { end_of_chunk, end_of_part, end_of_payload };

/// The size limit of one MPI message. It keeps byte counts within an int, and each chunk that
/// arrives shows that a rank on a slow link is still alive.
constexpr std::size_t max_chunk_bytes = 16 << 20;

// NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker): it expects a wait for each request
class MpiTransport final : public Transport {
 public:
  MpiTransport() {
    int threading = 0;
    if (MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &threading) != MPI_SUCCESS) {
      throw IoError("MPI_Init_thread failed");
    }
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_rank(MPI_COMM_WORLD, &world_.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &world_.rank_count);
  }

  [[nodiscard]] World get_world() const override { return world_; }

  void send_payload(int rank, std::shared_ptr<const Payload> body, std::string header) override {
    Outgoing& out = outgoing_.emplace_back(Outgoing{rank, std::move(body), std::move(header)});
    if (out.body) {
      for (const std::string& bytes : *out.body) start_send(out, bytes, end_of_part);
    }
    start_send(out, out.header, end_of_payload);
  }

  PollResult poll_transfers() override {
    PollResult result;
    start_receives(result);
    for (auto it = incoming_.begin(); it != incoming_.end();) {
      it = collect_chunks(it->first, it->second, result) ? std::next(it) : incoming_.erase(it);
    }
    std::erase_if(outgoing_, [&](Outgoing& out) {
      while (!out.requests.empty() && test_request(out.requests.front(), out.rank)) {
        out.requests.pop_front();
        result.has_progress = true;
      }
      return out.requests.empty();
    });
    result.dead_ranks = std::exchange(dead_ranks_, {});
    return result;
  }

  [[nodiscard]] bool is_sending() const override { return !outgoing_.empty(); }
  void finalize_all() override { MPI_Finalize(); }
  void abort_all(int status) override { MPI_Abort(MPI_COMM_WORLD, status); }

 private:
  /// A payload that is being sent, kept alive until its MPI requests complete.
  struct Outgoing {
    int rank = 0;
    std::shared_ptr<const Payload> body;
    std::string header;
    std::deque<MPI_Request> requests;
  };

  /// One MPI message that is being received.
  struct Chunk {
    std::string bytes;
    int tag = end_of_chunk;
    MPI_Request request = MPI_REQUEST_NULL;
  };

  /// The partly received payload from one rank.
  struct Incoming {
    std::deque<Chunk> chunks;
    std::string part;
    Payload payload;
    bool broken = false;
  };

  /// Starts sending `bytes` in chunks, of which the final one gets the tag `last`.
  void start_send(Outgoing& out, std::string_view bytes, Tag last) {
    do {
      const std::string_view chunk_bytes = bytes.substr(0, max_chunk_bytes);
      bytes.remove_prefix(chunk_bytes.size());
      if (MPI_Isend(chunk_bytes.data(), static_cast<int>(chunk_bytes.size()), MPI_BYTE, out.rank,
                    bytes.empty() ? last : end_of_chunk, MPI_COMM_WORLD,
                    &out.requests.emplace_back(MPI_REQUEST_NULL)) != MPI_SUCCESS) {
        out.requests.pop_back();
        dead_ranks_.push_back(out.rank);
      }
    } while (!bytes.empty());
  }

  /// Returns whether `request` has completed or failed. A failure marks `rank` as dead.
  bool test_request(MPI_Request& request, int rank) {
    int done = 0;
    if (MPI_Test(&request, &done, MPI_STATUS_IGNORE) == MPI_SUCCESS) return done != 0;
    dead_ranks_.push_back(rank);
    return true;
  }

  /// Acknowledges failed ranks. Until then, wildcard receives fail in Open MPI 5.
  void acknowledge_deaths() const {
    using Acknowledge = int(MPI_Comm, int, int*);
    if (void* call = dlsym(RTLD_DEFAULT, "MPIX_Comm_ack_failed")) {
      int count = 0;
      reinterpret_cast<Acknowledge*>(call)(MPI_COMM_WORLD, world_.rank_count, &count);
    }
  }

  /// Starts a non-blocking receive into `incoming_` for each MPI message that has arrived.
  void start_receives(PollResult& result) {
    // An unsuccessful probe reads the sockets, and only the next probe sees the new messages.
    for (int misses = 0; misses < 2;) {
      int found = 0;
      MPI_Message message = MPI_MESSAGE_NULL;
      MPI_Status status{};
      if (MPI_Improbe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &found, &message, &status) !=
          MPI_SUCCESS) {
        acknowledge_deaths();
        found = 0;
      }
      misses += found != 0 ? 0 : 1;
      if (found == 0) continue;
      int bytes = 0;
      MPI_Get_count(&status, MPI_BYTE, &bytes);
      Incoming& in = incoming_[status.MPI_SOURCE];
      Chunk& chunk = in.chunks.emplace_back(std::string(bytes, '\0'), status.MPI_TAG);
      const int error = MPI_Imrecv(chunk.bytes.data(), bytes, MPI_BYTE, &message, &chunk.request);
      if (error != MPI_SUCCESS) in.broken = true;
      result.has_progress = true;
    }
  }

  /// Assembles the chunks received from `rank`. Returns false if no partial payload remains.
  bool collect_chunks(int rank, Incoming& in, PollResult& result) {
    while (!in.chunks.empty()) {
      Chunk& chunk = in.chunks.front();
      const std::size_t deaths = dead_ranks_.size();
      if (!test_request(chunk.request, rank)) break;
      in.broken = in.broken || dead_ranks_.size() > deaths;
      in.part = in.part.empty() ? std::move(chunk.bytes) : std::move(in.part) + chunk.bytes;
      if (chunk.tag != end_of_chunk) in.payload.push_back(std::exchange(in.part, {}));
      if (chunk.tag == end_of_payload && !in.broken) {
        result.payloads.emplace_back(rank, std::exchange(in.payload, {}));
      }
      in.chunks.pop_front();
      result.active_ranks.push_back(rank);
      result.has_progress = true;
    }
    return in.broken || !in.chunks.empty() || !in.part.empty() || !in.payload.empty();
  }

  World world_;
  std::list<Outgoing> outgoing_;
  std::map<int, Incoming> incoming_;
  std::vector<int> dead_ranks_;
};
// NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker)

}  // namespace
}  // namespace tessar::cluster

extern "C" [[gnu::visibility("default")]] tessar::cluster::Transport* tessar_mpi_1() {
  return new tessar::cluster::MpiTransport;
}
