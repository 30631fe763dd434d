#pragma once

#include <map>
#include <memory>
#include <string>

#include "controllers/kruise/order.h"

namespace sandbar::kruise {

// On a Sandbox that counts against a quota: a digest of the account, and what is charged to it.
inline constexpr std::string_view kQuotaLabel = "sandbar.dev/quota-account";
inline constexpr std::string_view kQuotaAnnotation = "sandbar.dev/quota";

// Whether a write that failed so may have been made all the same, or may yet be.
bool leaves_doubt(const Error& failure);

// Removes the Lease of an account that no key has any more.
Task<Result<>> close_quota_account(const Context& context, std::string_view account);

// Keeps sandboxes within their keys' quotas. What is in use is counted from the Sandboxes
// themselves, so it cannot drift. Room for one that is yet to be written is reserved by a
// conditional write to the account's Lease, so any number of these may work at once, in any
// processes. With no quota, a call reads and writes nothing.
class Quotas {
 public:
  // How long a reservation outlasts a process that has died.
  static constexpr Duration kReservationTime = 30s;

  explicit Quotas(const Context& context);

  // Each reserves room for as long as its result lives, which must be until the Sandbox has been
  // written. Each fails with kExhausted if there is none.
  // For a new sandbox of `blueprint`. Marks the order, so call it before sign_over().
  Task<Result<Subscription>> admit(Order& order, Json blueprint);
  // For a paused sandbox that is about to run again.
  Task<Result<Subscription>> admit_resume(ObjectPtr sandbox);
  // After a failed write of `sandbox`, while its room is reserved. If the write may yet land, the
  // room stays so for kReservationTime.
  void note_failure(const Object& sandbox, const Error& failure);

 private:
  struct Reservation;
  struct Account;

  Task<Result<Subscription>> reserve(Quota quota, std::string ticket, Footprint size);
  Task<> hold_for_a_while(std::shared_ptr<Account> account, const Reservation& granted);
  Task<> look_after(std::shared_ptr<Account> account);
  Task<Result<>> settle(Account& account);
  Task<Result<std::vector<ObjectPtr>>> charged_to(const Account& account);

  Context context_;
  Cache& sandboxes_;
  std::string holder_;  // Our name in the Leases, from the first reservation on.
  std::map<std::string, std::shared_ptr<Account>> accounts_;  // Those with work under way.
  TaskGroup keepers_;
};

}  // namespace sandbar::kruise
