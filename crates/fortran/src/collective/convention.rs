//! Calls whose signature is known only at run time, by the System V convention for x86-64.

#![cfg_attr(not(target_arch = "x86_64"), allow(dead_code, reason = "nothing is called there"))]

/// The arguments of a call.
#[derive(Default)]
#[repr(C)]
pub struct Arguments {
    vectors: [u128; 2],
    words: [usize; 6],
    used: usize,
    stack: Vec<usize>,
}

/// Where a function may leave its result.
pub struct Results {
    pub word: usize,
    pub vector: u128,
    /// From the top of the x87's stack.
    pub extended: [u128; 2],
}

/// Whether calls can be made on this processor.
pub const IS_KNOWN: bool = cfg!(target_arch = "x86_64");

impl Arguments {
    pub fn clear(&mut self) -> &mut Self {
        self.used = 0;
        self.stack.clear();
        self
    }

    pub fn word(&mut self, word: usize) -> &mut Self {
        match self.words.get_mut(self.used) {
            Some(register) => (*register, self.used) = (word, self.used + 1),
            None => self.stack.push(word),
        }
        self
    }

    pub fn vectors(&mut self, vectors: [u128; 2]) -> &mut Self {
        self.vectors = vectors;
        self
    }

    /// A value that goes in memory, whatever its size.
    pub fn in_memory(&mut self, bytes: &[u8]) -> &mut Self {
        self.stack.extend(words(bytes));
        self
    }

    /// A value of integer class, or one of over 16 bytes. There must be registers enough.
    pub fn by_value(&mut self, bytes: &[u8]) -> &mut Self {
        if bytes.len() > 16 { self.in_memory(bytes) } else { words(bytes).fold(self, Self::word) }
    }

    /// # Safety
    ///
    /// The function takes these arguments, and leaves `EXTENDED` results on the x87's stack.
    #[cfg(target_arch = "x86_64")]
    pub unsafe fn call<const EXTENDED: usize>(&self, function: usize) -> Results {
        use std::arch::x86_64::__m128i;
        use std::mem::transmute;
        let (word, vector, mut extended): (usize, __m128i, _);
        extended = [0u128; 2];
        // SAFETY: the caller's promise. The stack is aligned for the call, and put back after it.
        unsafe {
            std::arch::asm!(
                "mov r12, rsp",
                "lea rax, [8 * r11]",
                "sub rsp, rax",
                "and rsp, -16",
                "2:",
                "sub r11, 1",
                "jc 3f",
                "mov rax, [r10 + 8 * r11]",
                "mov [rsp + 8 * r11], rax",
                "jmp 2b",
                "3:",
                "call r13",
                "mov rsp, r12",
                ".if {extended} > 0",
                "fstp tbyte ptr [r14]",
                ".endif",
                ".if {extended} > 1",
                "fstp tbyte ptr [r14 + 16]",
                ".endif",
                extended = const EXTENDED,
                in("rdi") self.words[0],
                in("rsi") self.words[1],
                in("rdx") self.words[2],
                in("rcx") self.words[3],
                in("r8") self.words[4],
                in("r9") self.words[5],
                in("r10") self.stack.as_ptr(),
                in("r11") self.stack.len(),
                out("r12") _,
                in("r13") function,
                in("r14") extended.as_mut_ptr(),
                out("rax") word,
                inout("xmm0") transmute::<u128, __m128i>(self.vectors[0]) => vector,
                in("xmm1") transmute::<u128, __m128i>(self.vectors[1]),
                clobber_abi("C"),
            );
            Results { word, vector: transmute::<__m128i, u128>(vector), extended }
        }
    }

    /// # Safety
    ///
    /// Never call it.
    #[cfg(not(target_arch = "x86_64"))]
    pub unsafe fn call<const EXTENDED: usize>(&self, _: usize) -> Results {
        unreachable!("a call that needs this is refused where it is not known")
    }
}

/// The last is padded with zeros.
fn words(bytes: &[u8]) -> impl Iterator<Item = usize> {
    bytes.chunks(size_of::<usize>()).map(|chunk| {
        let mut word = [0; size_of::<usize>()];
        word[..chunk.len()].copy_from_slice(chunk);
        usize::from_ne_bytes(word)
    })
}

/// Refuses `what` on a processor whose convention is not known here.
pub fn require(what: &str) -> Result<(), super::Refusal> {
    if IS_KNOWN { Ok(()) } else { Err(format!("{what} can be combined only on x86-64")) }
}
