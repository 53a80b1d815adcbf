// A plug-in that keeps clang-tidy's checks out of system headers. It reports nothing there, yet
// would spend most of its time walking them.
#include <clang/AST/ASTConsumer.h>
#include <clang/AST/ASTContext.h>
#include <clang/Frontend/FrontendPluginRegistry.h>

namespace {

class ScopeLimiter final : public clang::ASTConsumer {
 public:
  void HandleTranslationUnit(clang::ASTContext& context) override {
    std::vector<clang::Decl*> declarations;
    llvm::copy_if(context.getTranslationUnitDecl()->decls(), std::back_inserter(declarations),
                  [&](const clang::Decl* declaration) {
                    const clang::SourceLocation location = declaration->getLocation();
                    return location.isValid() &&
                           !context.getSourceManager().isInSystemHeader(location);
                  });
    context.setTraversalScope(declarations);
  }
};

class Action final : public clang::PluginASTAction {
 public:
  std::unique_ptr<clang::ASTConsumer> CreateASTConsumer(clang::CompilerInstance& /*compiler*/,
                                                        llvm::StringRef /*file*/) override {
    return std::make_unique<ScopeLimiter>();
  }
  bool ParseArgs(const clang::CompilerInstance& /*compiler*/,
                 const std::vector<std::string>& /*arguments*/) override {
    return true;
  }
  ActionType getActionType() override { return AddBeforeMainAction; }
};

// NOLINTNEXTLINE(bugprone-throwing-static-initialization): Clang finds plug-ins this way.
const clang::FrontendPluginRegistry::Add<Action> registration("own-code-only", "");

}  // namespace
