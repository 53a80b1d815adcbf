// The interface of the loadable MPI module, which a single process never loads.
#pragma once

#include <memory>
#include <vector>

#include "cluster/environment.hpp"
#include "core/payload.hpp"

namespace tessar::cluster {

/// Sends and receives payloads between ranks. Only `finalize_all` and `abort_all` block. All calls
/// must come from the creating thread.
class Transport {
 public:
  virtual ~Transport() = default;

  [[nodiscard]] virtual World get_world() const = 0;

  /// Starts sending `body`, which may be null, as one payload with `header` as its last part.
  virtual void send_payload(int rank, std::shared_ptr<const Payload> body, std::string header) = 0;

  /// The events since the previous call of `poll_transfers`.
  struct PollResult {
    std::vector<std::pair<int, Payload>> payloads;  ///< By source rank, in order of sending.
    std::vector<int> active_ranks;                  ///< The ranks from which bytes arrived.
    std::vector<int> dead_ranks;                    ///< Only some MPI libraries report these.
    bool has_progress = false;
  };

  /// Advances all transfers, and returns what has happened since the previous call.
  virtual PollResult poll_transfers() = 0;

  [[nodiscard]] virtual bool is_sending() const = 0;

  /// Finalizes MPI. Returns once all ranks have called it.
  virtual void finalize_all() = 0;

  /// Terminates all ranks with `status`.
  virtual void abort_all(int status) = 0;
};

}  // namespace tessar::cluster

/// The module's entry point. It blocks until all ranks have initialized MPI. Increment the suffix
/// whenever `Transport` changes.
extern "C" tessar::cluster::Transport* tessar_mpi_1();
